"""Images of MuJoCo models: a ray caster of our own, and MuJoCo's OpenGL renderer."""

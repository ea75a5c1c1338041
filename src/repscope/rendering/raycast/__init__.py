"""A ray caster for MuJoCo's primitive shapes, compiled with Numba. It needs no OpenGL."""

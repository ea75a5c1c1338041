"""The MuJoCo worlds. Only `settings` may be imported without the control extra."""

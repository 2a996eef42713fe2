"""A prompt on screen, for any panel that lets the user answer one."""

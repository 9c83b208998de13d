"""Loops on a GPU, which take many steps without Python and never wait for the host."""

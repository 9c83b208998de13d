"""Live decisions inside an application."""

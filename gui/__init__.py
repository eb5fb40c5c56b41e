"""The window: one state object, panels that talk only to it, and one job runner."""

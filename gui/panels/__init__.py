"""The dockable panels. They talk to the state, never to each other."""

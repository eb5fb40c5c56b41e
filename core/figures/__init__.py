"""Plots as plain data, which the window draws and which are saved for print."""

"""The state of the sensor workflow: layout and models, estimates, placement and ensembles."""

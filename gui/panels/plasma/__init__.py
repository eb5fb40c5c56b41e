"""The panels of the parametric models: Profiles, Parameters, Restart and Verify."""

"""POD, parametric surrogates and sensor estimators."""

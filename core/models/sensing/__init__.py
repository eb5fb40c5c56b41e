"""From a few sensors to whole fields. Start at `study.SensorStudy`."""

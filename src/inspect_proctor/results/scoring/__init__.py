"""Works out a run's scores and their intervals from its trials."""

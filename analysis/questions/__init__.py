"""From a run's questions to their answers: one estimate, one outcome and one sentence each."""

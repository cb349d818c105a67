"""The values that every run has, each with its name in a sentence. Measures add their own."""

# These differ by layer, and both trials and probes have them.
OF_LAYERS = {"delta": "change in similarity", "similarity": "similarity"}
OF_TRIALS = {
    "correct": "accuracy",
    "accuracy": "accuracy",
    "target_logprob": "log-probability of the target",
    "target_rank": "rank of the target",
}
OF_PROBES = {"share": "share of the probability", "logprob": "log-probability of the response"}
VALUES = OF_LAYERS | OF_TRIALS | OF_PROBES

"""The values that every run has, each with its name in a sentence. Measures add their own."""

# What a trial's top prediction was, in the order in which they are tried.
SAID = {
    "target": "the target",
    "rival": "another partner of the cue",
    "studied": "another item of the prompt",
    "text": "quoted text",
    "other": "something else",
}
# These differ by layer, and both trials and probes have them.
OF_LAYERS = {"delta": "change in similarity", "similarity": "similarity"}
OF_TRIALS = {
    "correct": "accuracy",
    "accuracy": "accuracy",
    "target_logprob": "log-probability of the target",
    "target_rank": "rank of the target",
    **{f"said_{role}": f"share of trials that predict {what}" for role, what in SAID.items()},
}
OF_PROBES = {"share": "share of the probability", "logprob": "log-probability of the response"}
VALUES = OF_LAYERS | OF_TRIALS | OF_PROBES

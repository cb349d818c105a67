"""Upper limits on input. They are far above real use and exist to refuse slips at once."""

MAX_FILE_BYTES = 100 * 1024 * 1024
MAX_PAIRS = 1_000_000
MAX_GROUPS = 1_000
MAX_REPETITION = 1_000_000
MAX_GRID_POINTS = 10_000
MAX_INTERFERENCE_SAMPLE = 10_000
MAX_STUDY_RUNS = 10_000
MAX_ENTRIES = 100_000  # of an option that is a list, with any repeats
MAX_LABEL_LENGTH = 200
MAX_DESIGNS = 100
MAX_CELLS = 500  # of all of a run's factorial designs
MAX_SHAMS = 100
MAX_QUESTIONS = 1_000  # given at once
MAX_PAIRS_IN_A_DESIGN = 32
MAX_WORDS_IN_A_DESIGN = 64
MAX_ITEMS_IN_A_DESIGN = 100_000
MAX_ITEM_TOKENS = 32
MAX_PREFIX_LENGTH = 1_000_000  # characters
MAX_PROBED = 128  # symbols of one design
MAX_RELATIONS = 200  # of one design
MAX_PROBE_CELLS = 100_000_000  # of one run: pairs × repetitions × cues × responses × layers
MAX_PROMPT_TOKENS = 4 * MAX_REPETITION

# How long a silent worker keeps its task, unless it is started with another lease.
LEASE_SECONDS = 60.0

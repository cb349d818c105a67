"""The public ORM models: runs and their results. Result rows are inserted, never updated.

>>> import sqlalchemy as sa
>>> from nmph_db.store.models import Pair
>>> len(db.sql(sa.select(Pair).where(Pair.initial_similarity > -1))) > 0
True
"""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from nmph_db.store.columns import (
    COMPACT,
    Base,
    BigKey,
    Key,
    RunKey,
    Serial,
    SmallKey,
    child_of,
    is_cosine,
)


class Model(Base):
    """One version of a model with its tokenizer, shared by the runs that use it."""

    __tablename__ = "models"

    id: Mapped[Serial]
    fingerprint: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    commit_hash: Mapped[str]
    architecture: Mapped[str]
    layers: Mapped[int]
    hidden_size: Mapped[int]
    vocab_size: Mapped[int]
    parameters: Mapped[int] = mapped_column(sa.BigInteger)
    max_positions: Mapped[int | None]
    sliding_window: Mapped[int | None]
    tokenizer_hash: Mapped[str]
    bos_id: Mapped[int]
    bos_source: Mapped[str]
    tokens_of: Mapped[int | None] = mapped_column(sa.BigInteger)  # a model with the same tokens


class TokenText(Base):
    """The one stored copy of the tokens that models share. `Token` has them for every model."""

    __tablename__ = "token_texts"
    __table_args__ = COMPACT

    model_id: Mapped[BigKey] = mapped_column(sa.ForeignKey("models.id", ondelete="CASCADE"))
    token_id: Mapped[Key]
    text: Mapped[str]


class Token(Base):
    """The text of a token, with a leading space shown as `▁`. This is a view."""

    __tablename__ = "tokens"
    metadata = sa.MetaData()  # apart from the tables

    model_id: Mapped[BigKey] = mapped_column(sa.ForeignKey(Model.id))
    token_id: Mapped[Key]
    text: Mapped[str]


class Run(Base):
    """One experiment. `id` is local to this database; `uuid` survives a copy."""

    __tablename__ = "runs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[Serial]
    uuid: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str] = mapped_column(unique=True)
    owner: Mapped[str]
    model_id: Mapped[int] = mapped_column(sa.BigInteger, sa.ForeignKey("models.id"))
    method_version: Mapped[int]
    config_revision: Mapped[int]
    origin: Mapped[dict[str, Any]]
    created_at: Mapped[datetime]
    cancelled_at: Mapped[datetime | None]


class ConfigRevision(Base):
    """A run's resolved options: revision 0 at first, and one more for each `extend`."""

    __tablename__ = "run_configs"

    run_id: Mapped[RunKey]
    revision: Mapped[Key]
    config: Mapped[dict[str, Any]]
    created_by: Mapped[str]
    created_at: Mapped[datetime]


class Tag(Base):
    """A label on a run."""

    __tablename__ = "run_tags"

    run_id: Mapped[RunKey]
    tag: Mapped[str] = mapped_column(primary_key=True)


class Note(Base):
    """A dated remark on a run."""

    __tablename__ = "run_notes"

    run_id: Mapped[RunKey]
    uuid: Mapped[str] = mapped_column(primary_key=True)
    author: Mapped[str]
    created_at: Mapped[datetime]
    text: Mapped[str]


class Question(Base):
    """A question of a run, which is never edited. `definition` has its keys besides the name."""

    __tablename__ = "questions"
    __table_args__ = (sa.CheckConstraint("declared IN ('before', 'after')", name="declared"),)

    run_id: Mapped[RunKey]
    name: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int]  # orders those that were asked at one time
    definition: Mapped[dict[str, Any]]
    declared: Mapped[str]
    asked_by: Mapped[str]
    asked_at: Mapped[datetime]


class Vocabulary(Base):
    """A set of token ids as a bitmap, lowest id in the highest bit of the first byte."""

    __tablename__ = "vocabularies"

    run_id: Mapped[RunKey]
    name: Mapped[str] = mapped_column(primary_key=True)
    bitmap: Mapped[bytes]


class Item(Base):
    """Text of several tokens. Its id, from `vocab_size` up, stands wherever a token's id can."""

    __tablename__ = "items"

    run_id: Mapped[RunKey]
    item_id: Mapped[Key]
    text: Mapped[str]
    token_ids: Mapped[list[int]]


class SuppliedPair(Base):
    """A pair as the user gave it, with its extra columns."""

    __tablename__ = "supplied_pairs"

    run_id: Mapped[RunKey]
    pair_id: Mapped[BigKey]
    x_id: Mapped[int]
    y_id: Mapped[int]
    extras: Mapped[dict[str, Any]]


class LayerScale(Base):
    """The standardised metric's means and deviations, as little-endian float32."""

    __tablename__ = "layer_scales"

    run_id: Mapped[RunKey]
    layer: Mapped[SmallKey]
    mean: Mapped[bytes]
    deviation: Mapped[bytes]


class RangeSample(Base):
    """The initial similarity of a random pair, taken before the search."""

    __tablename__ = "range_samples"
    __table_args__ = (is_cosine("similarity"), COMPACT)

    run_id: Mapped[RunKey]
    x_id: Mapped[Key]
    y_id: Mapped[Key]
    similarity: Mapped[float]


class SampledToken(Base):
    """A member of the interference sample."""

    __tablename__ = "interference_tokens"
    __table_args__ = COMPACT

    run_id: Mapped[RunKey]
    token_id: Mapped[Key]


class SearchAttempt(Base):
    """One try at finding a partner for one cue."""

    __tablename__ = "search_attempts"
    __table_args__ = (sa.UniqueConstraint("run_id", "x_id"), COMPACT)

    run_id: Mapped[RunKey]
    search_id: Mapped[BigKey]
    similarity_group: Mapped[float]
    x_id: Mapped[int]


class SearchStep(Base):
    """One move of an attempt. Step 0 of a gradient search is its start, `y = x`."""

    __tablename__ = "search_steps"
    __table_args__ = (child_of("search_attempts", "search_id"), is_cosine("similarity"), COMPACT)

    run_id: Mapped[BigKey]
    search_id: Mapped[BigKey]
    step: Mapped[Key]
    y_id: Mapped[int]
    similarity: Mapped[float]
    loss: Mapped[float]
    accepted: Mapped[bool]
    bound: Mapped[float | None]


class SearchOutcome(Base):
    """How an attempt ended. An attempt under way has no row here."""

    __tablename__ = "search_outcomes"
    __table_args__ = (child_of("search_attempts", "search_id"), COMPACT)

    run_id: Mapped[BigKey]
    search_id: Mapped[BigKey]
    outcome: Mapped[str]


class Pair(Base):
    """A cue `x` and its target `y`."""

    __tablename__ = "pairs"
    __table_args__ = (
        sa.UniqueConstraint("run_id", "x_id", "y_id"),
        sa.UniqueConstraint("run_id", "search_id"),
        child_of("search_attempts", "search_id"),
        sa.CheckConstraint(
            "source IN ('searched', 'spillover', 'supplied', 'balanced')", name="source"
        ),
        is_cosine("initial_similarity"),
        COMPACT,
    )

    run_id: Mapped[RunKey]
    pair_id: Mapped[BigKey]
    x_id: Mapped[int]
    y_id: Mapped[int]
    similarity_group: Mapped[float | None]
    initial_similarity: Mapped[float]
    source: Mapped[str]
    search_id: Mapped[int | None] = mapped_column(sa.BigInteger)


class ControlContext(Base):
    """The other pair that is a pair's `x2 y2`."""

    __tablename__ = "control_contexts"
    __table_args__ = (
        child_of("pairs", "pair_id"),
        sa.ForeignKeyConstraint(
            ["run_id", "context_pair_id"], ["pairs.run_id", "pairs.pair_id"], ondelete="CASCADE"
        ),
        sa.Index("ix_control_contexts_context", "run_id", "context_pair_id"),
        COMPACT,
    )

    run_id: Mapped[BigKey]
    pair_id: Mapped[BigKey]
    context_pair_id: Mapped[int] = mapped_column(sa.BigInteger)


class PairSymbol(Base):
    """The token of `a`, `x3`, `{column}` and the like for a pair, from a config revision on."""

    __tablename__ = "pair_symbols"
    __table_args__ = COMPACT

    run_id: Mapped[RunKey]
    pair_id: Mapped[BigKey]
    symbol: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int]
    revision: Mapped[int]


class QuotedToken(Base):
    """The token of a symbol in quotes."""

    __tablename__ = "quoted_tokens"

    run_id: Mapped[RunKey]
    symbol: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int]


class Condition(Base):
    """The name of a `condition_id`: 0 paired, 1 novel, 2 unpaired; others are local to a database.

    What a name means is in its run's config.
    """

    __tablename__ = "conditions"
    __table_args__ = (sa.Index("ix_conditions_name", "name", unique=True),)

    id: Mapped[SmallKey] = mapped_column(autoincrement=False)
    name: Mapped[str]


class Trial(Base):
    """The model's prediction at the cue, after some repetitions."""

    __tablename__ = "trials"
    __table_args__ = (
        child_of("pairs", "pair_id"),
        sa.CheckConstraint("repetition >= 1 AND target_rank >= 1", name="counts"),
        COMPACT,
    )

    run_id: Mapped[BigKey]
    pair_id: Mapped[BigKey]
    condition_id: Mapped[SmallKey] = mapped_column(sa.ForeignKey("conditions.id"))
    repetition: Mapped[Key]
    correct: Mapped[bool]
    predicted_id: Mapped[int]
    target_logprob: Mapped[float]
    target_rank: Mapped[int]


class Similarity(Base):
    """The similarity of `x` and `y` in one trial at one layer."""

    __tablename__ = "similarities"
    __table_args__ = (
        # On PostgreSQL, triggers enforce this key, as they can check a whole statement at once.
        child_of("trials", "pair_id", "condition_id", "repetition"),
        is_cosine("similarity"),
        COMPACT,
    )

    run_id: Mapped[BigKey]
    pair_id: Mapped[BigKey]
    condition_id: Mapped[SmallKey]
    repetition: Mapped[Key]
    layer: Mapped[SmallKey]
    similarity: Mapped[float]


class Measure(Base):
    """A named value of one trial at one layer."""

    __tablename__ = "measures"
    __table_args__ = (child_of("trials", "pair_id", "condition_id", "repetition"), COMPACT)

    run_id: Mapped[BigKey]
    pair_id: Mapped[BigKey]
    condition_id: Mapped[SmallKey]
    repetition: Mapped[Key]
    layer: Mapped[SmallKey]
    measure: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]


class Probe(Base):
    """How likely one symbol of a probing design is after another, which is the cue."""

    __tablename__ = "probes"
    __table_args__ = (
        child_of("pairs", "pair_id"),
        sa.CheckConstraint("share BETWEEN 0 AND 1", name="share"),
        COMPACT,
    )

    run_id: Mapped[BigKey]
    pair_id: Mapped[BigKey]
    condition_id: Mapped[SmallKey] = mapped_column(sa.ForeignKey("conditions.id"))
    repetition: Mapped[Key]
    cue: Mapped[str] = mapped_column(primary_key=True)
    response: Mapped[str] = mapped_column(primary_key=True)
    lag: Mapped[int | None]
    logprob: Mapped[float]
    share: Mapped[float]


class ProbeSimilarity(Base):
    """The similarity of a probe's two symbols at one layer, each of them as a cue."""

    __tablename__ = "probe_similarities"
    __table_args__ = (
        child_of(  # the usual name would be too long for PostgreSQL
            *("probes", "pair_id", "condition_id", "repetition", "cue", "response"),
            name="fk_probe_similarities_probe",
        ),
        is_cosine("similarity"),
        COMPACT,
    )

    run_id: Mapped[BigKey]
    pair_id: Mapped[BigKey]
    condition_id: Mapped[SmallKey]
    repetition: Mapped[Key]
    cue: Mapped[str] = mapped_column(primary_key=True)
    response: Mapped[str] = mapped_column(primary_key=True)
    layer: Mapped[SmallKey]
    similarity: Mapped[float]


class HeadScore(Base):
    """What an attention head attends to, and its mean output as little-endian float32."""

    __tablename__ = "head_scores"

    run_id: Mapped[RunKey]
    block: Mapped[SmallKey]
    head: Mapped[SmallKey]
    induction: Mapped[float]
    previous_token: Mapped[float]
    mean_output: Mapped[bytes]


class LesionedHead(Base):
    """A head that a condition silences. A sham's stands in for one of `stands_for_block`."""

    __tablename__ = "lesions"
    __table_args__ = (child_of("head_scores", "block", "head"),)

    run_id: Mapped[BigKey]
    condition: Mapped[str] = mapped_column(primary_key=True)
    block: Mapped[SmallKey]
    head: Mapped[SmallKey]
    stands_for_block: Mapped[int | None] = mapped_column(sa.SmallInteger)


class Interference(Base):
    """The median similarity of a pair's target to the sampled tokens in its place."""

    __tablename__ = "interferences"
    __table_args__ = (child_of("pairs", "pair_id"), is_cosine("interference"), COMPACT)

    run_id: Mapped[BigKey]
    pair_id: Mapped[BigKey]
    repetition: Mapped[Key]
    layer: Mapped[SmallKey]
    interference: Mapped[float]


class SurveyPair(Base):
    """Initial similarity and interference of two sampled tokens, at the run's layer."""

    __tablename__ = "survey_pairs"
    __table_args__ = (is_cosine("similarity"), is_cosine("interference"), COMPACT)

    run_id: Mapped[RunKey]
    x_id: Mapped[Key]
    y_id: Mapped[Key]
    similarity: Mapped[float]
    interference: Mapped[float]

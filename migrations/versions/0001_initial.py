"""The first format: tables, views and, on PostgreSQL, row security."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

VIEWS = {
    "pair_details": """
        SELECT r.name AS run, p.run_id, p.pair_id, p.x_id, p.y_id, x.text AS x, y.text AS y,
               p.similarity_group, p.initial_similarity, p.source
        FROM pairs p
        JOIN runs r ON r.id = p.run_id
        LEFT JOIN tokens x ON x.model_id = r.model_id AND x.token_id = p.x_id
        LEFT JOIN tokens y ON y.model_id = r.model_id AND y.token_id = p.y_id""",
    "trial_details": """
        SELECT p.run, t.pair_id, p.x, p.y, p.similarity_group, p.source, c.name AS condition,
               t.repetition, t.correct, t.predicted_id, k.text AS predicted, t.target_logprob,
               t.target_rank, u.context_pair_id
        FROM trials t
        JOIN pair_details p ON p.run_id = t.run_id AND p.pair_id = t.pair_id
        JOIN runs r ON r.id = t.run_id
        JOIN conditions c ON c.id = t.condition_id
        LEFT JOIN tokens k ON k.model_id = r.model_id AND k.token_id = t.predicted_id
        LEFT JOIN control_contexts u
            ON u.run_id = t.run_id AND u.pair_id = t.pair_id AND t.condition_id <> 0""",
    "similarity_details": """
        SELECT p.run, s.pair_id, p.x, p.y, p.similarity_group, p.source, c.name AS condition,
               s.repetition, s.layer, s.similarity, s.similarity - s1.similarity AS delta
        FROM similarities s
        JOIN pair_details p ON p.run_id = s.run_id AND p.pair_id = s.pair_id
        JOIN conditions c ON c.id = s.condition_id
        LEFT JOIN similarities s1 ON s1.run_id = s.run_id AND s1.pair_id = s.pair_id
            AND s1.condition_id = 0 AND s1.repetition = 1 AND s1.layer = s.layer""",
    "interference_details": """
        SELECT p.run, i.pair_id, p.x, p.y, p.similarity_group, p.source, i.repetition, i.layer,
               i.interference
        FROM interferences i
        JOIN pair_details p ON p.run_id = i.run_id AND p.pair_id = i.pair_id""",
    "step_details": """
        SELECT r.name AS run, a.search_id, a.similarity_group, a.x_id, x.text AS x,
               coalesce(o.outcome, 'unfinished') AS outcome, s.step, s.y_id, y.text AS y,
               s.similarity, s.loss, s.accepted
        FROM search_steps s
        JOIN search_attempts a ON a.run_id = s.run_id AND a.search_id = s.search_id
        JOIN runs r ON r.id = s.run_id
        LEFT JOIN search_outcomes o ON o.run_id = s.run_id AND o.search_id = s.search_id
        LEFT JOIN tokens x ON x.model_id = r.model_id AND x.token_id = a.x_id
        LEFT JOIN tokens y ON y.model_id = r.model_id AND y.token_id = s.y_id""",
}

# Everyone sees every run; only its owner changes it. Result tables are guarded by grants alone.
OWN_RUN = "run_id IN (SELECT id FROM runs WHERE owner = current_user)"
POLICIES = {
    "runs": dict.fromkeys(("INSERT", "UPDATE", "DELETE"), "owner = current_user"),
    "run_configs": {"INSERT": OWN_RUN},
    "run_tags": {"INSERT": "true", "DELETE": OWN_RUN},
}


def upgrade() -> None:
    create_tables()
    op.execute("INSERT INTO conditions VALUES (0, 'paired'), (1, 'novel'), (2, 'unpaired')")
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
    if op.get_bind().dialect.name == "postgresql":
        secure_rows()


def secure_rows() -> None:
    for table, rules in POLICIES.items():
        op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        for action, rule in {"SELECT": "true", **rules}.items():
            clause = "WITH CHECK" if action == "INSERT" else "USING"
            op.execute(f"CREATE POLICY may_{action} ON {table} FOR {action} {clause} ({rule})")


def create_tables() -> None:
    op.create_table(
        "conditions",
        sa.Column("id", sa.SmallInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_conditions")),
    )
    op.create_table(
        "models",
        sa.Column(
            "id",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            sa.Identity(always=False),
            nullable=False,
        ),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("commit_hash", sa.Text(), nullable=False),
        sa.Column("architecture", sa.Text(), nullable=False),
        sa.Column("layers", sa.Integer(), nullable=False),
        sa.Column("hidden_size", sa.Integer(), nullable=False),
        sa.Column("vocab_size", sa.Integer(), nullable=False),
        sa.Column("parameters", sa.BigInteger(), nullable=False),
        sa.Column("max_positions", sa.Integer(), nullable=True),
        sa.Column("sliding_window", sa.Integer(), nullable=True),
        sa.Column("tokenizer_hash", sa.Text(), nullable=False),
        sa.Column("bos_id", sa.Integer(), nullable=False),
        sa.Column("bos_source", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_models")),
        sa.UniqueConstraint("fingerprint", name=op.f("uq_models_fingerprint")),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("process_space", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("process_start", sa.Double(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("heartbeat_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("stopped_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_workers")),
    )
    op.create_table(
        "runs",
        sa.Column(
            "id",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            sa.Identity(always=False),
            nullable=False,
        ),
        sa.Column("uuid", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("model_id", sa.BigInteger(), nullable=False),
        sa.Column("method_version", sa.Integer(), nullable=False),
        sa.Column("config_revision", sa.Integer(), nullable=False),
        sa.Column("origin", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("cancelled_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_runs_model_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_runs")),
        sa.UniqueConstraint("name", name=op.f("uq_runs_name")),
        sa.UniqueConstraint("uuid", name=op.f("uq_runs_uuid")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tokens",
        sa.Column("model_id", sa.BigInteger(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name=op.f("fk_tokens_model_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("model_id", "token_id", name=op.f("pk_tokens")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "interference_tokens",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_interference_tokens_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "token_id", name=op.f("pk_interference_tokens")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "layer_scales",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("layer", sa.SmallInteger(), nullable=False),
        sa.Column("mean", sa.LargeBinary(), nullable=False),
        sa.Column("deviation", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_layer_scales_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "layer", name=op.f("pk_layer_scales")),
    )
    op.create_table(
        "range_samples",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("x_id", sa.Integer(), nullable=False),
        sa.Column("y_id", sa.Integer(), nullable=False),
        sa.Column("similarity", sa.Double(), nullable=False),
        sa.CheckConstraint("similarity BETWEEN -1 AND 1", name=op.f("ck_range_samples_similarity")),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_range_samples_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "x_id", "y_id", name=op.f("pk_range_samples")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "run_configs",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("config", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_run_configs_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "revision", name=op.f("pk_run_configs")),
    )
    op.create_table(
        "run_notes",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("uuid", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_run_notes_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "uuid", name=op.f("pk_run_notes")),
    )
    op.create_table(
        "run_tags",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("tag", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_run_tags_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "tag", name=op.f("pk_run_tags")),
    )
    op.create_table(
        "search_attempts",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("search_id", sa.BigInteger(), nullable=False),
        sa.Column("similarity_group", sa.Double(), nullable=False),
        sa.Column("x_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_search_attempts_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "search_id", name=op.f("pk_search_attempts")),
        sa.UniqueConstraint("run_id", "x_id", name=op.f("uq_search_attempts_run_id_x_id")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "supplied_pairs",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("x_id", sa.Integer(), nullable=False),
        sa.Column("y_id", sa.Integer(), nullable=False),
        sa.Column("extras", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_supplied_pairs_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "pair_id", name=op.f("pk_supplied_pairs")),
    )
    op.create_table(
        "survey_pairs",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("x_id", sa.Integer(), nullable=False),
        sa.Column("y_id", sa.Integer(), nullable=False),
        sa.Column("similarity", sa.Double(), nullable=False),
        sa.Column("interference", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "interference BETWEEN -1 AND 1", name=op.f("ck_survey_pairs_interference")
        ),
        sa.CheckConstraint("similarity BETWEEN -1 AND 1", name=op.f("ck_survey_pairs_similarity")),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_survey_pairs_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "x_id", "y_id", name=op.f("pk_survey_pairs")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tasks",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("wave", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("payload", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("progress", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("strikes", sa.Integer(), nullable=False),
        sa.Column("result", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("worker_id", sa.Text(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint(
            "state IN ('pending', 'running', 'done', 'failed')", name=op.f("ck_tasks_state")
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_tasks_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "wave", "number", name=op.f("pk_tasks")),
    )
    with op.batch_alter_table("tasks", schema=None) as batch_op:
        batch_op.create_index(
            "ix_tasks_unfinished",
            ["run_id", "wave", "number"],
            unique=False,
            sqlite_where=sa.text("state <> 'done'"),
            postgresql_where=sa.text("state <> 'done'"),
        )

    op.create_table(
        "vocabularies",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("bitmap", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_vocabularies_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "name", name=op.f("pk_vocabularies")),
    )
    op.create_table(
        "work_log",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("uuid", sa.Text(), nullable=False),
        sa.Column("wave", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("versions", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("committed_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_work_log_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "uuid", name=op.f("pk_work_log")),
    )
    op.create_table(
        "pairs",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("x_id", sa.Integer(), nullable=False),
        sa.Column("y_id", sa.Integer(), nullable=False),
        sa.Column("similarity_group", sa.Double(), nullable=True),
        sa.Column("initial_similarity", sa.Double(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("search_id", sa.BigInteger(), nullable=True),
        sa.CheckConstraint(
            "source IN ('searched', 'spillover', 'supplied', 'balanced')",
            name=op.f("ck_pairs_source"),
        ),
        sa.CheckConstraint(
            "initial_similarity BETWEEN -1 AND 1", name=op.f("ck_pairs_initial_similarity")
        ),
        sa.ForeignKeyConstraint(
            ["run_id", "search_id"],
            ["search_attempts.run_id", "search_attempts.search_id"],
            name=op.f("fk_pairs_run_id_search_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_pairs_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "pair_id", name=op.f("pk_pairs")),
        sa.UniqueConstraint("run_id", "search_id", name=op.f("uq_pairs_run_id_search_id")),
        sa.UniqueConstraint("run_id", "x_id", "y_id", name=op.f("uq_pairs_run_id_x_id_y_id")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "search_outcomes",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("search_id", sa.BigInteger(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "search_id"],
            ["search_attempts.run_id", "search_attempts.search_id"],
            name=op.f("fk_search_outcomes_run_id_search_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("run_id", "search_id", name=op.f("pk_search_outcomes")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "search_steps",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("search_id", sa.BigInteger(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("y_id", sa.Integer(), nullable=False),
        sa.Column("similarity", sa.Double(), nullable=False),
        sa.Column("loss", sa.Double(), nullable=False),
        sa.Column("accepted", sa.Boolean(), nullable=False),
        sa.Column("bound", sa.Double(), nullable=True),
        sa.CheckConstraint("similarity BETWEEN -1 AND 1", name=op.f("ck_search_steps_similarity")),
        sa.ForeignKeyConstraint(
            ["run_id", "search_id"],
            ["search_attempts.run_id", "search_attempts.search_id"],
            name=op.f("fk_search_steps_run_id_search_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("run_id", "search_id", "step", name=op.f("pk_search_steps")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "control_contexts",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("context_pair_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "context_pair_id"],
            ["pairs.run_id", "pairs.pair_id"],
            name=op.f("fk_control_contexts_run_id_context_pair_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["run_id", "pair_id"],
            ["pairs.run_id", "pairs.pair_id"],
            name=op.f("fk_control_contexts_run_id_pair_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("run_id", "pair_id", name=op.f("pk_control_contexts")),
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("control_contexts", schema=None) as batch_op:
        batch_op.create_index(
            "ix_control_contexts_context", ["run_id", "context_pair_id"], unique=False
        )

    op.create_table(
        "interferences",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("repetition", sa.Integer(), nullable=False),
        sa.Column("layer", sa.SmallInteger(), nullable=False),
        sa.Column("interference", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "interference BETWEEN -1 AND 1", name=op.f("ck_interferences_interference")
        ),
        sa.ForeignKeyConstraint(
            ["run_id", "pair_id"],
            ["pairs.run_id", "pairs.pair_id"],
            name=op.f("fk_interferences_run_id_pair_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "run_id", "pair_id", "repetition", "layer", name=op.f("pk_interferences")
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "trials",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("condition_id", sa.SmallInteger(), nullable=False),
        sa.Column("repetition", sa.Integer(), nullable=False),
        sa.Column("correct", sa.Boolean(), nullable=False),
        sa.Column("predicted_id", sa.Integer(), nullable=False),
        sa.Column("target_logprob", sa.Double(), nullable=False),
        sa.Column("target_rank", sa.Integer(), nullable=False),
        sa.CheckConstraint("repetition >= 1 AND target_rank >= 1", name=op.f("ck_trials_counts")),
        sa.ForeignKeyConstraint(
            ["condition_id"], ["conditions.id"], name=op.f("fk_trials_condition_id")
        ),
        sa.ForeignKeyConstraint(
            ["run_id", "pair_id"],
            ["pairs.run_id", "pairs.pair_id"],
            name=op.f("fk_trials_run_id_pair_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "run_id", "pair_id", "condition_id", "repetition", name=op.f("pk_trials")
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "similarities",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("condition_id", sa.SmallInteger(), nullable=False),
        sa.Column("repetition", sa.Integer(), nullable=False),
        sa.Column("layer", sa.SmallInteger(), nullable=False),
        sa.Column("similarity", sa.Double(), nullable=False),
        sa.CheckConstraint("similarity BETWEEN -1 AND 1", name=op.f("ck_similarities_similarity")),
        sa.ForeignKeyConstraint(
            ["run_id", "pair_id", "condition_id", "repetition"],
            ["trials.run_id", "trials.pair_id", "trials.condition_id", "trials.repetition"],
            name=op.f("fk_similarities_run_id_pair_id_condition_id_repetition"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "run_id", "pair_id", "condition_id", "repetition", "layer", name=op.f("pk_similarities")
        ),
        sqlite_with_rowid=False,
    )

"""Designs, measures, head scores and lesions; and one copy of the tokens that models share.

No table of results is rewritten, so the time does not grow with the store.
"""

import logging

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# The views of 0001 keep their columns. Each is listed after those that it reads.
VIEWS = {
    "tokens": """
        SELECT m.id AS model_id, t.token_id, t.text
        FROM models m JOIN token_texts t ON t.model_id = coalesce(m.tokens_of, m.id)""",
    "pair_details": """
        SELECT r.name AS run, p.run_id, p.pair_id, p.x_id, p.y_id, x.text AS x, y.text AS y,
               p.similarity_group, p.initial_similarity, p.source
        FROM pairs p
        JOIN runs r ON r.id = p.run_id
        JOIN models m ON m.id = r.model_id
        LEFT JOIN token_texts x ON x.model_id = coalesce(m.tokens_of, m.id) AND x.token_id = p.x_id
        LEFT JOIN token_texts y
            ON y.model_id = coalesce(m.tokens_of, m.id) AND y.token_id = p.y_id""",
    "trial_details": """
        SELECT p.run, t.pair_id, p.x, p.y, p.similarity_group, p.source, c.name AS condition,
               t.repetition, t.correct, t.predicted_id, k.text AS predicted, t.target_logprob,
               t.target_rank, u.context_pair_id
        FROM trials t
        JOIN pair_details p ON p.run_id = t.run_id AND p.pair_id = t.pair_id
        JOIN runs r ON r.id = t.run_id
        JOIN models m ON m.id = r.model_id
        JOIN conditions c ON c.id = t.condition_id
        LEFT JOIN token_texts k
            ON k.model_id = coalesce(m.tokens_of, m.id) AND k.token_id = t.predicted_id
        LEFT JOIN control_contexts u
            ON u.run_id = t.run_id AND u.pair_id = t.pair_id AND t.condition_id <> 0""",
    "similarity_details": """
        SELECT p.run, s.pair_id, p.x, p.y, p.similarity_group, p.source, c.name AS condition,
               s.repetition, s.layer, s.similarity, s.similarity - s1.similarity AS delta
        FROM similarities s
        JOIN pair_details p ON p.run_id = s.run_id AND p.pair_id = s.pair_id
        JOIN conditions c ON c.id = s.condition_id
        LEFT JOIN similarities s1 ON s1.run_id = s.run_id AND s1.pair_id = s.pair_id
            AND s1.condition_id = s.condition_id AND s1.repetition = 1 AND s1.layer = s.layer""",
    "measure_details": """
        SELECT p.run, v.pair_id, p.x, p.y, p.similarity_group, p.source, c.name AS condition,
               v.repetition, v.layer, v.measure, v.value
        FROM measures v
        JOIN pair_details p ON p.run_id = v.run_id AND p.pair_id = v.pair_id
        JOIN conditions c ON c.id = v.condition_id""",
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
        JOIN models m ON m.id = r.model_id
        LEFT JOIN search_outcomes o ON o.run_id = s.run_id AND o.search_id = s.search_id
        LEFT JOIN token_texts x ON x.model_id = coalesce(m.tokens_of, m.id) AND x.token_id = a.x_id
        LEFT JOIN token_texts y
            ON y.model_id = coalesce(m.tokens_of, m.id) AND y.token_id = s.y_id""",
}

# On PostgreSQL these stand in for the foreign key from similarities to trials, which is checked
# row by row and so doubles the time of a write. They check once a statement.
TRIAL_KEY = "run_id, pair_id, condition_id, repetition"
ORPHANS = "RAISE foreign_key_violation USING MESSAGE = 'a similarity would be left without a trial'"
TRIGGER_FUNCTIONS = {
    # Nobody else can see, and so delete, a trial that this transaction made. Any other is written
    # to, since a mere lock would not stop a deletion whose snapshot lacks the new similarities.
    "require_trials": f"""
        DECLARE missing bigint;
        BEGIN
            WITH older AS (
                SELECT * FROM (SELECT DISTINCT {TRIAL_KEY} FROM written) w
                WHERE NOT EXISTS (
                    SELECT FROM trials t
                    WHERE (t.run_id, t.pair_id, t.condition_id, t.repetition)
                        = (w.run_id, w.pair_id, w.condition_id, w.repetition)
                    AND t.xmin = (SELECT mod(txid_current(), 4294967296)::text::xid))
            ), held AS (
                UPDATE trials SET correct = correct
                WHERE ({TRIAL_KEY}) IN (SELECT * FROM older) RETURNING 1
            )
            SELECT (SELECT count(*) FROM older) - (SELECT count(*) FROM held) INTO missing;
            IF missing > 0 THEN {ORPHANS}; END IF;
        END""",
    "delete_similarities": f"""
        DELETE FROM similarities WHERE ({TRIAL_KEY}) IN (SELECT {TRIAL_KEY} FROM deleted)""",
    "keep_trial_key": f"""
        PERFORM FROM similarities
        WHERE ({TRIAL_KEY}) = (OLD.run_id, OLD.pair_id, OLD.condition_id, OLD.repetition);
        IF FOUND THEN {ORPHANS}; END IF""",
    # It has no size if the same statement emptied it.
    "truncate_similarities": """
        IF pg_relation_size('similarities'::regclass) > 0 THEN TRUNCATE similarities; END IF""",
}
TRIGGERS = {
    "inserted_need_trials": "AFTER INSERT ON similarities REFERENCING NEW TABLE AS written"
    " EXECUTE FUNCTION require_trials()",
    "updated_need_trials": "AFTER UPDATE ON similarities REFERENCING NEW TABLE AS written"
    " EXECUTE FUNCTION require_trials()",
    "deletion_cascades": "AFTER DELETE ON trials REFERENCING OLD TABLE AS deleted"
    " EXECUTE FUNCTION delete_similarities()",
    "truncation_cascades": "AFTER TRUNCATE ON trials EXECUTE FUNCTION truncate_similarities()",
    "key_is_kept": f"AFTER UPDATE OF {TRIAL_KEY} ON trials FOR EACH ROW"
    " WHEN ((OLD.run_id, OLD.pair_id, OLD.condition_id, OLD.repetition)"
    " <> (NEW.run_id, NEW.pair_id, NEW.condition_id, NEW.repetition))"
    " EXECUTE FUNCTION keep_trial_key()",
}


def upgrade() -> None:
    op.create_index("ix_conditions_name", "conditions", ["name"], unique=True)
    op.add_column("models", sa.Column("tokens_of", sa.BigInteger(), nullable=True))
    create_tables()
    if op.get_bind().dialect.name == "sqlite":
        # Otherwise the rename fails on any broken view of the user's, and rewrites the others.
        op.execute("PRAGMA legacy_alter_table = ON")
        op.rename_table("tokens", "token_texts")
        op.execute("PRAGMA legacy_alter_table = OFF")
        for name, query in VIEWS.items():
            op.execute(f"DROP VIEW IF EXISTS {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
    else:
        rename_tokens_on_postgresql()
        for name, query in VIEWS.items():  # a view that is replaced keeps its grants
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
        let_writers_add_conditions()
        check_similarities_by_statement()


def rename_tokens_on_postgresql() -> None:
    """A user's own view would follow the table, and miss the tokens of later models."""
    cursor = op.get_bind().connection.cursor()  # the driver's own, which leaves % and : alone
    cursor.execute(
        "SELECT DISTINCT ev_class::regclass::text, pg_get_viewdef(ev_class),"
        " relkind = 'v' AND pg_has_role(session_user, relowner, 'USAGE')"
        " AND has_schema_privilege(session_user, relnamespace, 'CREATE') FROM pg_depend"
        " JOIN pg_rewrite r ON r.oid = objid JOIN pg_class c ON c.oid = ev_class"
        " WHERE classid = 'pg_rewrite'::regclass AND refobjid = 'tokens'::regclass"
    )
    views = [view for view in cursor.fetchall() if view[0] not in VIEWS]
    op.rename_table("tokens", "token_texts")
    op.execute(f"CREATE VIEW tokens AS {VIEWS['tokens']}")
    role = op.get_bind().scalar(sa.select(sa.func.current_setting("role")))
    op.execute("SET LOCAL ROLE NONE")  # whoever logged in may have rights that the owner lacks
    for name, query, may_replace in views:
        if may_replace:
            cursor.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
        else:
            logging.getLogger("nmph_db").warning(
                "The view %s reads `tokens`, and will miss those of later models until its owner "
                "creates it again.",
                name,
            )
    op.execute(sa.select(sa.func.set_config("role", role, True)))


def let_writers_add_conditions() -> None:
    """A design's name is a condition, so whoever stores trials must be able to add one."""
    cursor = op.get_bind().connection.cursor()
    cursor.execute(
        "SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
        " FROM pg_class, aclexplode(relacl)"
        " WHERE oid = 'trials'::regclass AND privilege_type = 'INSERT'"
    )
    for (role,) in cursor.fetchall():
        cursor.execute(f"GRANT INSERT ON conditions TO {role}")


def check_similarities_by_statement() -> None:
    op.drop_constraint("fk_similarities_run_id_pair_id_condition_id_repetition", "similarities")
    for name, body in TRIGGER_FUNCTIONS.items():
        # Like a key's checks, they have the owner's rights and always go by the index.
        op.execute(
            f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
            SET search_path = pg_catalog SET jit = off
            SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
            BEGIN
                PERFORM set_config('search_path', format('%I, pg_temp', TG_TABLE_SCHEMA), true);
                {body};
                RETURN NULL;
            END $$"""
        )
        op.execute(f"REVOKE ALL ON FUNCTION {name} FROM PUBLIC")
    for name, definition in TRIGGERS.items():
        op.execute(f"CREATE TRIGGER {name} {definition}")


def create_tables() -> None:
    op.create_table(
        "quoted_tokens",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("symbol", sa.Text(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        of_run("quoted_tokens"),
        sa.PrimaryKeyConstraint("run_id", "symbol", name=op.f("pk_quoted_tokens")),
    )
    op.create_table(
        "pair_symbols",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("symbol", sa.Text(), nullable=False),
        sa.Column("token_id", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        of_run("pair_symbols"),
        sa.PrimaryKeyConstraint("run_id", "pair_id", "symbol", name=op.f("pk_pair_symbols")),
        sqlite_with_rowid=False,
    )
    trial = ["run_id", "pair_id", "condition_id", "repetition"]
    op.create_table(
        "measures",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("pair_id", sa.BigInteger(), nullable=False),
        sa.Column("condition_id", sa.SmallInteger(), nullable=False),
        sa.Column("repetition", sa.Integer(), nullable=False),
        sa.Column("layer", sa.SmallInteger(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            trial,
            [f"trials.{column}" for column in trial],
            name=op.f("fk_measures_run_id_pair_id_condition_id_repetition"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(*trial, "layer", "measure", name=op.f("pk_measures")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "head_scores",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("block", sa.SmallInteger(), nullable=False),
        sa.Column("head", sa.SmallInteger(), nullable=False),
        sa.Column("induction", sa.Double(), nullable=False),
        sa.Column("previous_token", sa.Double(), nullable=False),
        sa.Column("mean_output", sa.LargeBinary(), nullable=False),
        of_run("head_scores"),
        sa.PrimaryKeyConstraint("run_id", "block", "head", name=op.f("pk_head_scores")),
    )
    op.create_table(
        "lesions",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("condition", sa.Text(), nullable=False),
        sa.Column("block", sa.SmallInteger(), nullable=False),
        sa.Column("head", sa.SmallInteger(), nullable=False),
        sa.Column("stands_for_block", sa.SmallInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["run_id", "block", "head"],
            ["head_scores.run_id", "head_scores.block", "head_scores.head"],
            name=op.f("fk_lesions_run_id_block_head"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("run_id", "condition", "block", "head", name=op.f("pk_lesions")),
    )


def of_run(table: str) -> sa.ForeignKeyConstraint:
    name = op.f(f"fk_{table}_run_id")
    return sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=name, ondelete="CASCADE")

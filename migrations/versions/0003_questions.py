"""Questions, items of several tokens, and probes. No table is rewritten."""

import logging
import re
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.types import TypeEngine

revision = "0003"
down_revision = "0002"

OWN_RUN = "run_id IN (SELECT id FROM runs WHERE owner = current_user)"
KEY_TO_TOKENS = re.compile(r"""\b(REFERENCES)\s*["'`\[]?tokens\b["'`\]]?""", re.IGNORECASE)


def text_of(token_id: str) -> str:
    """Of a token or an item, in a query that has the run as `r` and its model as `m`."""
    return f"""coalesce(
            (SELECT text FROM token_texts
             WHERE model_id = coalesce(m.tokens_of, m.id) AND token_id = {token_id}),
            (SELECT text FROM items WHERE run_id = r.id AND item_id = {token_id}))"""


def symbol_text(symbol: str) -> str:
    """Of a probe's symbol. `p` is the pair, and `p2` is its `x2 y2`."""
    return f"""CASE {symbol}
        WHEN 'x' THEN p.x WHEN 'y' THEN p.y
        WHEN 'x2' THEN {text_of("p2.x_id")} WHEN 'y2' THEN {text_of("p2.y_id")}
        ELSE coalesce(
            (SELECT {text_of("k.token_id")} FROM pair_symbols k
             WHERE k.run_id = v.run_id AND k.pair_id = v.pair_id AND k.symbol = {symbol}),
            (SELECT {text_of("k.token_id")} FROM quoted_tokens k
             WHERE k.run_id = v.run_id AND k.symbol = {symbol}))
        END"""


# `pair_details` keeps its columns. The other views of pairs take their texts from it.
VIEWS = {
    "pair_details": """
        SELECT r.name AS run, p.run_id, p.pair_id, p.x_id, p.y_id,
               coalesce(x.text, xi.text) AS x, coalesce(y.text, yi.text) AS y,
               p.similarity_group, p.initial_similarity, p.source
        FROM pairs p
        JOIN runs r ON r.id = p.run_id
        JOIN models m ON m.id = r.model_id
        LEFT JOIN token_texts x ON x.model_id = coalesce(m.tokens_of, m.id) AND x.token_id = p.x_id
        LEFT JOIN token_texts y ON y.model_id = coalesce(m.tokens_of, m.id) AND y.token_id = p.y_id
        LEFT JOIN items xi ON xi.run_id = p.run_id AND xi.item_id = p.x_id
        LEFT JOIN items yi ON yi.run_id = p.run_id AND yi.item_id = p.y_id""",
    "probe_details": f"""
        SELECT p.run, v.pair_id, c.name AS condition, v.repetition, v.cue, v.response,
               {symbol_text("v.cue")} AS cue_text, {symbol_text("v.response")} AS response_text,
               v.logprob, v.share, s.layer, s.similarity, v.lag
        FROM probes v
        JOIN probe_similarities s ON s.run_id = v.run_id AND s.pair_id = v.pair_id
            AND s.condition_id = v.condition_id AND s.repetition = v.repetition
            AND s.cue = v.cue AND s.response = v.response
        JOIN pair_details p ON p.run_id = v.run_id AND p.pair_id = v.pair_id
        JOIN runs r ON r.id = v.run_id
        JOIN models m ON m.id = r.model_id
        JOIN conditions c ON c.id = v.condition_id
        LEFT JOIN control_contexts u ON u.run_id = v.run_id AND u.pair_id = v.pair_id
        LEFT JOIN pairs p2 ON p2.run_id = u.run_id AND p2.pair_id = u.context_pair_id""",
}


def upgrade() -> None:
    create_questions()
    create_items()
    create_probes()
    if op.get_bind().dialect.name == "sqlite":
        for name, query in VIEWS.items():
            op.execute(f"DROP VIEW IF EXISTS {name}")
            op.execute(f"CREATE VIEW {name} AS {query}")
        tables = mend_keys_to_tokens()
    else:
        for name, query in VIEWS.items():  # a view that is replaced keeps its grants
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
        tables = tables_with_keys_to_tokens()
    for name in tables:
        logging.getLogger("nmph_db").warning(
            "The foreign key of your table %s now refers to `token_texts`, since `tokens` is a "
            "view. A later model with the tokens of an earlier one has no rows there: use its "
            "`models.tokens_of` as the model's id.",
            name,
        )


def mend_keys_to_tokens() -> list[str]:
    """Format 0002 renamed that table, which left users' keys on SQLite pointing at a view.

    SQLite has no ALTER for a key. Editing the table's definition is the way that it documents.
    """
    run = op.get_bind().exec_driver_sql
    tables = run(
        "SELECT DISTINCT name, sql FROM sqlite_master, pragma_foreign_key_list(name) k"
        " WHERE type = 'table' AND lower(k.\"table\") = 'tokens'"
    ).all()
    if tables:
        version = run("PRAGMA schema_version").scalar_one()
        run("PRAGMA writable_schema = ON")
        for name, definition in tables:
            mended = KEY_TO_TOKENS.sub(r"\1 token_texts ", definition)
            run(
                "UPDATE sqlite_master SET sql = ? WHERE type = 'table' AND name = ?", (mended, name)
            )
        run(f"PRAGMA schema_version = {version + 1}")
        run("PRAGMA writable_schema = OFF")
    return [name for name, _ in tables]


def tables_with_keys_to_tokens() -> list[str]:
    """On PostgreSQL a key followed the table that was renamed."""
    query = sa.text(
        "SELECT DISTINCT conrelid::regclass::text FROM pg_constraint"
        " WHERE confrelid = 'token_texts'::regclass"
    )
    return list(op.get_bind().scalars(query))


def create_questions() -> None:
    op.create_table(
        "questions",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("definition", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("declared", sa.Text(), nullable=False),
        sa.Column("asked_by", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
        sa.CheckConstraint("declared IN ('before', 'after')", name=op.f("ck_questions_declared")),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_questions_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "name", name=op.f("pk_questions")),
    )
    if op.get_bind().dialect.name == "postgresql":
        # With no policy for UPDATE or DELETE, only the store's owner can do either.
        op.execute("ALTER TABLE questions ENABLE ROW LEVEL SECURITY")
        op.execute("CREATE POLICY may_select ON questions FOR SELECT USING (true)")
        op.execute(f"CREATE POLICY may_insert ON questions FOR INSERT WITH CHECK ({OWN_RUN})")


def create_items() -> None:
    op.create_table(
        "items",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("item_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("token_ids", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_items_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "item_id", name=op.f("pk_items")),
    )


def create_probes() -> None:
    kinds: dict[str, TypeEngine[Any]] = {
        "run_id": sa.BigInteger(),
        "pair_id": sa.BigInteger(),
        "condition_id": sa.SmallInteger(),
        "repetition": sa.Integer(),
        "cue": sa.Text(),
        "response": sa.Text(),
    }
    key = list(kinds)
    op.create_table(
        "probes",
        *(sa.Column(name, kinds[name], nullable=False) for name in key),
        sa.Column("lag", sa.Integer(), nullable=True),
        sa.Column("logprob", sa.Double(), nullable=False),
        sa.Column("share", sa.Double(), nullable=False),
        sa.CheckConstraint("share BETWEEN 0 AND 1", name=op.f("ck_probes_share")),
        sa.ForeignKeyConstraint(
            ["condition_id"], ["conditions.id"], name=op.f("fk_probes_condition_id")
        ),
        sa.ForeignKeyConstraint(
            ["run_id", "pair_id"],
            ["pairs.run_id", "pairs.pair_id"],
            name=op.f("fk_probes_run_id_pair_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(*key, name=op.f("pk_probes")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "probe_similarities",
        *(sa.Column(name, kinds[name], nullable=False) for name in key),
        sa.Column("layer", sa.SmallInteger(), nullable=False),
        sa.Column("similarity", sa.Double(), nullable=False),
        sa.CheckConstraint(
            "similarity BETWEEN -1 AND 1", name=op.f("ck_probe_similarities_similarity")
        ),
        sa.ForeignKeyConstraint(
            key,
            [f"probes.{name}" for name in key],
            name=op.f("fk_probe_similarities_probe"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(*key, "layer", name=op.f("pk_probe_similarities")),
        sqlite_with_rowid=False,
    )

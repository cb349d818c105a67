"""The questions that are asked of a run. No table is rewritten."""

import logging
import re

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

OWN_RUN = "run_id IN (SELECT id FROM runs WHERE owner = current_user)"
KEY_TO_TOKENS = re.compile(r"""\b(REFERENCES)\s*["'`\[]?tokens\b["'`\]]?""", re.IGNORECASE)


def upgrade() -> None:
    create_questions()
    if op.get_bind().dialect.name == "sqlite":
        tables = mend_keys_to_tokens()
    else:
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

"""The questions that are asked of a run. No existing table is changed."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

OWN_RUN = "run_id IN (SELECT id FROM runs WHERE owner = current_user)"


def upgrade() -> None:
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

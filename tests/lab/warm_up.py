"""Imported by the server that child processes fork from, which thus does their slow first steps."""

import contextlib
import io
import tempfile
import threading
from pathlib import Path

import nmph_db
from tests.helpers import nmph

with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
    import transformers

    model = Path(__file__).parents[1] / "release" / "model"
    transformers.logging.disable_progress_bar()  # a bar makes a lock that children would share
    transformers.AutoModelForCausalLM.from_pretrained(model)
    with nmph_db.connect(Path(folder, "store.db")) as db:
        db.submit(model, "warm").warnings()
        nmph("ls", "--db", db.url)
for thread in set(threading.enumerate()) - {threading.current_thread()}:
    thread.join()  # a fork must find no other thread

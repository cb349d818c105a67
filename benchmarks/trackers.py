"""The same similarities in MLflow and Optuna, each through its bulk calls."""

import logging

import optuna
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric

LOG_BATCH_LIMIT = 1000


def with_driver(url):
    return url.replace("postgresql://", "postgresql+psycopg://")


class Mlflow:
    """A metric for each layer, with pair and repetition in its step."""

    def __init__(self, url, folder):
        logging.getLogger("mlflow").setLevel(logging.WARNING)
        self.client = MlflowClient(with_driver(url))
        experiment = self.client.create_experiment("bench", str(folder))
        self.run_id = self.client.create_run(experiment).info.run_id

    def write(self, values):
        metrics = [
            Metric(str(layer), value, 0, step)
            for step, layers in enumerate(values.reshape(-1, values.shape[-1]).tolist())
            for layer, value in enumerate(layers)
        ]
        for start in range(0, len(metrics), LOG_BATCH_LIMIT):
            self.client.log_batch(self.run_id, metrics[start : start + LOG_BATCH_LIMIT])

    def read(self):
        rows = [
            (metric.step, int(key), metric.value)
            for key in self.client.get_run(self.run_id).data.metrics
            for metric in self.client.get_metric_history(self.run_id, key)
        ]
        return pd.DataFrame(rows, columns=["trial", "place", "similarity"])


class Optuna:
    """A trial for each pair, with repetition and layer in the step of its intermediate values."""

    def __init__(self, url):
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.storage = optuna.storages.RDBStorage(with_driver(url))

    def write(self, values):
        optuna.create_study(storage=self.storage, study_name="bench").add_trials(
            optuna.create_trial(value=0.0, intermediate_values=dict(enumerate(pair)))
            for pair in values.reshape(len(values), -1).tolist()
        )

    def read(self):
        study_id = self.storage.get_study_id_from_name("bench")
        rows = [
            (trial.number, step, value)
            for trial in self.storage.get_all_trials(study_id, deepcopy=False)
            for step, value in trial.intermediate_values.items()
        ]
        return pd.DataFrame(rows, columns=["trial", "place", "similarity"])

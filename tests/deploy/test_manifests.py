"""The files in deploy/, checked by the API server and run by the operator."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

import daskcaus as dc
from daskcaus.cluster.kubernetes.manifest import cluster_manifest

from ..storage.test_s3 import s3  # noqa: F401
from ..waiting import wait_until
from .control_plane import ROOT

DEPLOY, SAMPLE = ROOT / "deploy", ROOT / "data/table"


def test_connect_creates_the_cluster_that_deploy_describes():
    assert cluster_manifest("daskcaus", "daskcaus") == yaml.safe_load(
        (DEPLOY / "base/cluster.yaml").read_text()
    )


def edited_copy(folder, edits):
    """Copy deploy/ and change it as the manual tells a user to."""
    shutil.copytree(DEPLOY, folder)
    for name, (old, new) in edits.items():
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))
    return folder


ON_S3 = {
    "base/kustomization.yaml": ("- ../storage/volume", "- ../storage/s3"),
    "job/job.yaml": ("value: /data", "value: s3://bucket/run"),
}


def validate(kubernetes, manifests):
    kubernetes.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", stdin=manifests)


@pytest.mark.kubernetes
@pytest.mark.parametrize("edits", [{}, ON_S3], ids=["volume", "s3"])
def test_every_manifest_passes_server_side_validation(kubernetes, tmp_path, edits):
    deploy = edited_copy(tmp_path / "deploy", edits)
    for folder in ("namespace", "cluster", "job"):
        validate(kubernetes, kubernetes.kubectl("kustomize", deploy / folder))
    for name in ("claim.yaml", "shell.yaml"):
        validate(kubernetes, (deploy / "storage/volume" / name).read_text())


@pytest.mark.kubernetes
def test_validation_refuses_a_misspelt_field_and_a_pod_that_runs_as_root(kubernetes):
    with pytest.raises(AssertionError, match="unknown field"):
        validate(kubernetes, (DEPLOY / "base/cluster.yaml").read_text().replace("resources:", "resource:"))
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        validate(
            kubernetes, (DEPLOY / "storage/volume/shell.yaml").read_text().replace("User: 1000", "User: 0")
        )


def run_job(kubernetes, deploy):
    """Apply the job, wait for its end, and give its status and its log."""

    def status():
        (job,) = kubernetes.items("daskjobs")
        return {"Successful", "Failed"} & {job.get("status", {}).get("jobStatus")}

    kubernetes.kubectl("apply", "-k", deploy / "job")
    try:
        (ending,) = wait_until(status, seconds=300)
        wait_until(lambda: not kubernetes.items("daskclusters"))
        return ending, kubernetes.kubectl("logs", "daskcaus-job-runner")
    finally:
        kubernetes.kubectl("delete", "-k", deploy / "job")


def assert_equals_a_local_fit(folder):
    bags = dc.read_bags(SAMPLE / "instances.csv", labels=SAMPLE / "labels.csv")
    local, remote = dc.MIMLCausal(random_state=0).fit(bags), dc.load(f"{folder}/bags.model")
    assert len(local.causes_)
    pd.testing.assert_frame_equal(remote.causes_, local.causes_, atol=1e-4)
    np.testing.assert_allclose(remote.predict_proba(bags), local.predict_proba(bags), atol=1e-4)
    assert len(dc.read_table(f"{folder}/predictions.csv")) == len(bags)


@pytest.mark.kubernetes
def test_the_job_succeeds_on_a_volume_and_its_model_equals_a_local_fit(kubernetes):
    volume = shutil.copytree(SAMPLE, kubernetes.node_folder / "daskcaus-data", dirs_exist_ok=True)
    ending, log = run_job(kubernetes, DEPLOY)
    assert ending == "Successful", log
    assert_equals_a_local_fit(volume)


@pytest.mark.kubernetes
def test_the_job_succeeds_on_s3_with_keys_from_a_secret(kubernetes, s3, tmp_path):  # noqa: F811
    s3.put(str(SAMPLE), "bucket/run", recursive=True)
    keys = [f"--from-literal={name}={text}" for name, text in os.environ.items() if name.startswith("AWS_")]
    kubernetes.kubectl("create", "secret", "generic", "daskcaus-s3", *keys)
    ending, log = run_job(kubernetes, edited_copy(tmp_path / "deploy", ON_S3))
    kubernetes.kubectl("delete", "secret", "daskcaus-s3")
    assert ending == "Successful", log
    assert_equals_a_local_fit("s3://bucket/run")

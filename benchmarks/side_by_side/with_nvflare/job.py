"""The job's folder, in NVFlare's JSON format, which unlike its recipes needs no torch to write."""

import json
from pathlib import Path

from side_by_side.case import Case

OURS, HE = "side_by_side.with_nvflare", "nvflare.app_opt.he"
PATIENCE = 1800
"""Seconds for a transfer: the longest that NVFlare's guide to timeouts advises for large models."""


def site_names(case: Case) -> list[str]:
    return [f"silo-{silo}" for silo in range(case.silos)]


def encrypted_checkpoint(case: Case) -> Path:
    return Path(case.folder, "encrypted.pt")


def megabytes(case: Case) -> float:
    return Path(case.state).stat().st_size / 1e6


def poll_interval(case: Case) -> float:
    """How often a silo asks for a task. The default of 2 s would be most of a short round."""
    if case.work == "recipe":
        return 0.3  # A simulated site that asks too early sleeps for a fixed 0.5 s.
    if megabytes(case) < 1:
        return 0.1
    return 1 if case.encrypted else 0.2  # In a long round, polls take CPU from the work.


def component(path: str, id: str = "", **args) -> dict:
    return {"path": path, "args": args} | ({"id": id} if id else {})


def plain(case: Case, **common) -> tuple[dict, dict]:
    workflow = component(
        f"{OURS}.server.Plain", "workflow", num_clients=case.silos, persistor_id="", **common
    )
    return {"workflows": [workflow]}, {}


def encrypted(case: Case, **common) -> tuple[dict, dict]:
    """The components and arguments of FedAvgRecipeWithHE."""
    workflow = component(
        f"{OURS}.server.Encrypted",
        "workflow",
        min_clients=case.silos,
        wait_time_after_min_received=0,
        persistor_id="persistor",
        **common,
    )
    components = [
        component(
            "nvflare.app_opt.pt.file_model_persistor.PTFileModelPersistor",
            "persistor",
            source_ckpt_file_full_name=case.state,
            global_model_file_name=str(encrypted_checkpoint(case)),
            filter_id="serialize",
        ),
        component(f"{HE}.model_serialize_filter.HEModelSerializeFilter", "serialize"),
        component(
            f"{HE}.model_shareable_generator.HEModelShareableGenerator", "shareable_generator"
        ),
        component(
            f"{HE}.intime_accumulate_model_aggregator.HEInTimeAccumulateWeightedAggregator",
            "aggregator",
            expected_data_kind="WEIGHTS",
        ),
    ]
    filters = {
        "task_data_filters": f"{HE}.model_decryptor.HEModelDecryptor",
        "task_result_filters": f"{HE}.model_encryptor.HEModelEncryptor",
    }
    return {"workflows": [workflow], "components": components}, {
        when: [{"tasks": ["train"], "filters": [component(path)]}] for when, path in filters.items()
    }


def write_job(case: Case, case_file: Path) -> Path:
    server, client = (encrypted if case.encrypted else plain)(
        case,
        case_file=str(case_file),
        num_rounds=case.rounds,
        task_check_period=0.02,  # The default of 0.5 s would be spent idle.
        ignore_result_error=False,
    )
    server |= {
        "server": {"task_request_interval": poll_interval(case)},
        "dead_client_grace_period": 0,
    }
    executor = component(
        f"{OURS}.client.{'Training' if case.work == 'recipe' else 'StandIn'}",
        case_file=str(case_file),
    )
    client |= {
        "executors": [{"tasks": ["train"], "executor": executor}],
        "default_task_fetch_interval": poll_interval(case),
        "get_task_timeout": PATIENCE,
        "submit_task_result_timeout": PATIENCE,
        "task_check_timeout": PATIENCE,
        "max_runner_sync_timeout": PATIENCE,
    }
    both = {"format_version": 2}
    if megabytes(case) < 64:
        # One message is quicker than the chunked download, which saves memory on large models.
        both["np_download_chunk_size"] = 0

    job = Path(case.folder, "job")
    (job / "app/custom").mkdir(parents=True)  # Only a job that has one may name our classes.
    (job / "app/config").mkdir()
    files = {
        "meta.json": {"name": "job", "min_clients": case.silos, "deploy_map": {"app": ["@ALL"]}},
        "app/config/config_fed_server.json": both | server,
        "app/config/config_fed_client.json": both | client,
    }
    for name, content in files.items():
        (job / name).write_text(json.dumps(content, indent=2))
    return job

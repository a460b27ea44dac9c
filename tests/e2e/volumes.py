"""Filling a volume through the API server, which works on any cluster."""

import io
import tarfile

from e2e.kube import PATIENCE_SECONDS


def fill_claim(namespace, claim, folder, image):
    loader = f"fill-{claim}"
    container = {
        "name": "fill",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sleep", "3600"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "claim", "mountPath": "/claim"}],
    }
    # Another owner than the agent's, as with a hospital's real archive.
    owner = {"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000, "runAsNonRoot": True}
    namespace.apply(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": claim},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": loader},
            "spec": {
                "terminationGracePeriodSeconds": 0,
                "securityContext": owner | {"seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [container],
                "volumes": [{"name": "claim", "persistentVolumeClaim": {"claimName": claim}}],
            },
        },
    )
    patience = f"--timeout={PATIENCE_SECONDS - 10}s"
    namespace.kubectl("wait", "--for=condition=Ready", f"pod/{loader}", patience)
    namespace.kubectl("exec", "-i", loader, "--", "tar", "-xC", "/claim", stdin=_archive(folder))
    namespace.kubectl("delete", "pod", loader)


def _archive(folder):
    def readable(member):
        member.mode = 0o755 if member.isdir() else 0o644
        return member

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        for path in folder.iterdir():
            archive.add(path, path.name, filter=readable)
    return content.getvalue()

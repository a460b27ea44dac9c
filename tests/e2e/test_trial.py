"""The coordinator's "Try it first", as a second federation in the cluster."""

import json

from e2e.federation import COORDINATOR_PAGE, WEIGHTS, in_namespace


def test_the_trial_trains_a_model_with_nothing_but_a_cluster(federation):
    # Its volume has the pretrained weights.
    namespace = federation.stranger
    folder = namespace.admin.folder
    values = {"image": federation.image_values, "weights": WEIGHTS, "crds": {"install": False}}
    (folder / "more.json").write_text(json.dumps(values))
    images = "examples/trial-images.yaml"
    own_image = f"<(sed 's|image: fedsilo:.*|image: {federation.image}|' {images})"
    blanks = {"--wait": "--wait -f more.json", images: own_image}
    namespace.admin.follow(COORDINATOR_PAGE, images, blanks | in_namespace(namespace))
    result = json.loads((folder / "runs/trial/result.json").read_text())
    assert result["rounds"][-1]["contributors"] == ["trial-1", "trial-2", "trial-3"]
    assert result["scores"]["federated"]["auc"] > 0.7

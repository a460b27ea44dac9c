"""A user of a running portal's API."""

import urllib3

_DIRECT = urllib3.PoolManager(retries=False, timeout=120)


class PortalUser:
    def __init__(self, url, token):
        self._url, self._headers = url, {"Authorization": f"Bearer {token.strip()}"}

    def __call__(self, method, path, **options):
        url = f"{self._url}/api/v1/{path}"
        response = _DIRECT.request(method, url, headers=self._headers, **options)
        assert response.status < 300, response.data
        return response.json()

    def ask(self, tool, image):
        return self("POST", f"tools/{tool}/cases", fields={"image": ("image", image)})

    def correct(self, tool, image, label=None):
        """Asks, calls the answer wrong, and agrees that the image is kept."""
        path = f"cases/{self.ask(tool, image)['id']}"
        self("PUT", f"{path}/images", fields={"image": ("image", image)})
        return self("PUT", f"{path}/feedback", json={"wrong": True, "label": label})

    def answers(self, case):
        found = self("GET", f"cases/{case['id']}")["answers"]
        return [(answer["modelVersion"], answer["class"]) for answer in found]

"""CPU milliseconds for each of the portal's endpoints, with an empty database and a full one.

Usage: python benchmarks/portal.py [--cases N]

The caller, the portal, the scheduler and a tiny model share this process, and all are counted. The
database is SQLite. Of 50,000 cases from 20 users, one in ten is marked wrong and has a kept image,
and a curator has uploaded as many images again. Each figure is the median of 7 requests.
"""

import argparse
import asyncio
import secrets
import sys
import tempfile
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from statistics import median

from sqlalchemy import insert

# This folder's serving.py has the name of the tests' package.
sys.path.pop(0)
sys.path.append(str(Path(__file__).parent.parent / "tests"))

from fedsilo_serving.portal.database import open_database
from fedsilo_serving.portal.tables import Answer, Case, Image, now
from serving.portal.site import Site
from serving.stack import CLASSES, TOOL, Stack, make_model, picture

REPEATS = 7
USERS = 20


def fill(site, count, answer):
    """With copies of one real answer. No request below reads these images, so they have no file."""
    rows, began, label = defaultdict(list), now(), CLASSES[0]
    for number in range(count):
        case, owner, is_wrong = secrets.token_hex(16), f"user{number % USERS}", number % 10 == 0
        made = {"created": began - timedelta(seconds=count - number)}
        own = made | {"owner": owner, "label": label if is_wrong else None}
        rows[Case].append(own | {"id": case, "tool": TOOL, "digests": [secrets.token_hex(32)]})
        mark = {"is_wrong": is_wrong, "marked": began if is_wrong else None}
        given = {"number": 1, "version": answer["modelVersion"], "content": answer}
        rows[Answer].append(made | mark | given | {"case_id": case})
        for source in ({"case_id": case}, {"upload_id": case}) * is_wrong:
            file = {"id": secrets.token_hex(16), "digest": secrets.token_hex(32), "size": 1000}
            place = {"dataset": TOOL, "position": 0, "patient": case, "is_whole": True}
            rows[Image].append(own | file | place | {"case_id": None, "upload_id": None} | source)
    with open_database(site.settings) as database, database.begin() as session:
        for table, content in rows.items():
            session.connection().execute(insert(table), content)


async def measure(site):
    # With the usual pause between chores, which the tests' site shortens.
    await site.restart(poll_seconds=2, limits={"requestsPerMinute": 10**6})
    user, spent = site.user("user0", curator=True), defaultdict(list)

    async def timed(method, path, *images, ids=(), **options):
        began = time.process_time()
        content = await user(method, path.format(*ids), *images, **options)
        spent[f"{method} /{path.format(*['ID'] * len(ids))}"].append(time.process_time() - began)
        return content

    uploads = f"datasets/{TOOL}/uploads"
    for seed in range(REPEATS):
        image = picture(seed)
        case = await timed("POST", f"tools/{TOOL}/cases", image)
        ids = [case["id"]]
        await timed("PUT", "cases/{}/images", image, ids=ids)
        await timed("PUT", "cases/{}/feedback", ids=ids, json={"wrong": False})
        await timed("POST", "cases/{}/answers", image, ids=ids)
        await timed("POST", "previews", image)
        upload = await timed("POST", uploads, image, words={"label": CLASSES[0]})
        for path in ("me", "tools", "cases", "datasets", uploads):
            await timed("GET", path)
        for path in ("cases/{}", "cases/{}/images/0"):
            await timed("GET", path, ids=ids)
        await timed("DELETE", "cases/{}/images", ids=ids)
        await timed("DELETE", "cases/{}", ids=ids)
        await timed("DELETE", uploads + "/{}", ids=[upload["id"]])
    return {name: 1000 * median(seconds) for name, seconds in spent.items()}


async def main(cases):
    with tempfile.TemporaryDirectory() as name:
        model = make_model(Path(name, "model"), size=224)
        async with Stack(Path(name)) as stack:
            site = await Site(stack).start(model)
            empty = await measure(site)
            fill(site, cases, (await site.user("user0").ask(picture()))["answers"][0])
            full = await measure(site)
    print(f"| Request | No cases | {cases:,} cases |\n|---|---|---|")
    for request in empty:
        print(f"| {request} | {empty[request]:.0f} | {full[request]:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000)
    asyncio.run(main(parser.parse_args().cases))

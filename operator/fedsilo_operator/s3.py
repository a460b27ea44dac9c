"""The model store's files in an S3 bucket. Credentials come from the usual AWS_ variables."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from fedsilo_operator.settings import Bucket
from fedsilo_operator.store import StoreError


class S3:
    def __init__(self, place: Bucket) -> None:
        self._bucket = place.bucket
        self._prefix = f"{place.prefix.strip('/')}/".lstrip("/")
        config = Config(
            connect_timeout=10,
            retries={"mode": "standard"},
            # Many stores that speak S3 lack Amazon's newer checksums and its bucket host names.
            request_checksum_calculation="when_required",
            s3={"addressing_style": "path" if place.endpoint else "auto"},
        )
        self._client = boto3.Session().client(
            "s3", endpoint_url=place.endpoint, region_name=place.region, config=config
        )

    def put(self, key: str, file: IO[bytes]) -> None:
        few_buffers = TransferConfig(use_threads=False)
        with self._reporting():
            self._client.upload_fileobj(file, self._bucket, self._prefix + key, Config=few_buffers)

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        with self._reporting():
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            with closing(found["Body"]) as body:
                yield body

    def keys(self, prefix: str) -> list[str]:
        pages = self._client.get_paginator("list_objects_v2")
        with self._reporting():
            return [
                entry["Key"].removeprefix(self._prefix)
                for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
                for entry in page.get("Contents", [])
            ]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise StoreError(f"The bucket {self._bucket} failed: {error}") from None

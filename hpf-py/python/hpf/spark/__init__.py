"""Archives as Spark DataFrames, with the columns of Spark's `binaryFile` format.

    spark.dataSource.register(hpf.spark.HpfDataSource)
    frame.write.format("hpf").mode("append").save(location)
    frame = hpf.spark.read(spark, location)

Every executor needs this package, and the location must be a URL or a shared path.
"""

from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from hpf._arguments import absolute
from hpf.spark._reading import SCHEMA, Scan, read
from hpf.spark._writing import Save

__all__ = ["HpfDataSource", "read"]

_FOR_READING = ["prefix", "glob", "at", "partition_size"]
_NUMBERS = ["level", "shard_capacity", "keep", "keep_days", "threads"]


class HpfDataSource(DataSource):
    """The format `hpf`.

    Reading takes the options `prefix`, `glob`, `at` and `partition_size`, and a schema with any of
    the columns. Writing takes `prefix`, `message` and the `Settings`. Others are storage options.
    """

    @classmethod
    def name(cls) -> str:
        return "hpf"

    def schema(self) -> StructType:
        return SCHEMA

    def reader(self, schema: StructType) -> Scan:
        location, options = self._split_options()
        own = {name: options.pop(name) for name in _FOR_READING if name in options}
        return Scan(location, schema, options, **own)

    def writer(self, schema: StructType, overwrite: bool) -> Save:
        location, options = self._split_options()
        prefix, message = options.pop("prefix", ""), options.pop("message", "")
        settings: dict[str, int | str] = {
            name: int(options.pop(name)) for name in _NUMBERS if name in options
        }
        if "part_size" in options:
            settings["part_size"] = options.pop("part_size")
        return Save(location, schema, options, prefix, overwrite, message, settings)

    def _split_options(self) -> tuple[str, dict[str, str]]:
        options = dict(self.options.items())
        if "path" not in options:
            raise ValueError("give one archive's location to `load` or `save`")
        return absolute(options.pop("path")), options

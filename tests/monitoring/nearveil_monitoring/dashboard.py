"""The source of docker/grafana/dashboards/nearveil.json, in Grafana's foundation SDK."""

import json
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.common import BigValueGraphMode, BigValueTextMode
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DataSourceRef,
    FieldColorModeId,
    VariableOption,
    VariableRefresh,
)

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
SERVER = 'instance="$instance"'
EACH = "{{collection}}"


def server(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join([SERVER, *matchers])}}}"


def collections(name: str, *matchers: str) -> str:
    return server(f"nearveil_collection_{name}", 'collection=~"$collection"', *matchers)


def leakage(metric: str) -> str:
    return collections("leakage", f'metric="{metric}"')


def rate(selector: str) -> str:
    return f"rate({selector}[$__rate_interval])"


def requests(by: str, *matchers: str) -> str:
    return f"sum by ({by}) ({rate(server('nearveil_http_requests_total', *matchers))})"


def latency(percentile: int, routes: str, by: str = "le") -> str:
    buckets = server("nearveil_http_request_duration_seconds_bucket", f'route=~"{routes}"')
    return f"histogram_quantile({percentile / 100}, sum by ({by}) ({rate(buckets)}))"


def graph(title: str, unit: str, queries: dict[str, str], about: str) -> timeseries.Panel:
    """`queries` has an expression for each legend."""
    panel = timeseries.Panel().title(title).description(about).unit(unit).min(0).line_width(1)
    panel.datasource(SOURCE).span(8).height(8).legend(common.VizLegendOptions().show_legend(True))
    for ref, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(
            prometheus.Dataquery().ref_id(ref).expr(expression).legend_format(legend).range()
        )
    return panel


def figures(title: str, legend: str, expression: str, otherwise: str, about: str) -> stat.Panel:
    """The present value of each series, or the text `otherwise` if there is none."""
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .no_value(otherwise)
        .datasource(SOURCE)
        .span(8)
        .height(6)
        .text_mode(BigValueTextMode.VALUE_AND_NAME)
        .graph_mode(BigValueGraphMode.NONE)
        # Grafana's default, green below 80, would pass a judgement on an epsilon.
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("text"))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(
            prometheus.Dataquery().ref_id("A").expr(expression).legend_format(legend).instant()
        )
    )


Panels = list[timeseries.Panel | stat.Panel]


def request_panels() -> Panels:
    return [
        graph(
            "Requests",
            units.RequestsPerSecond,
            {"{{method}} {{route}}": requests("method, route")},
            "Requests answered, by route.",
        ),
        graph(
            "Errors",
            units.RequestsPerSecond,
            {"{{status}}": requests("status", 'status=~"[45].."')},
            "503 is overload or loading, and 507 a lack of memory or disk space.",
        ),
        figures(
            "Alerts firing",
            "{{alertname}}",
            f"""count by (alertname) ({server("ALERTS", 'alertstate="firing"')})""",
            "None",
            "From Prometheus's alert rules.",
        ).height(8),
        graph(
            "Query latency",
            units.Seconds,
            {f"p{it}": latency(it, ".*/query") for it in (50, 95, 99)},
            "Single queries, from the headers to the reply. Estimated from a histogram.",
        ),
        graph(
            "p99 latency by route",
            units.Seconds,
            {"{{method}} {{route}}": latency(99, "/v1/.*", by="le, method, route")},
            "A batch counts as one request.",
        ),
        graph(
            "Connections",
            units.Short,
            {
                "open": server("nearveil_http_connections"),
                "refused a second": rate(server("nearveil_http_refused_connections_total")),
            },
            "A connection is refused when too many are open.",
        ),
    ]


def resource_panels() -> Panels:
    return [
        graph(
            "Memory",
            units.BytesIEC,
            {
                "resident": server("process_resident_memory_bytes"),
                "indexes": f"sum({server('nearveil_collection_index_memory_bytes')})",
                "limit": server("nearveil_memory_limit_bytes"),
            },
            "Large requests are refused from 75% of the limit.",
        ),
        graph(
            "Disk",
            units.BytesIEC,
            {EACH: collections("disk_bytes")},
            "Space in use. A purge needs room for a second copy of a collection.",
        ),
        graph(
            "CPU",
            units.Short,
            {"cores": rate(server("process_cpu_seconds_total"))},
            "Cores kept busy.",
        ),
    ]


def collection_panels() -> Panels:
    queries = rate(collections("queries_total"))
    return [
        graph("Items", units.Short, {EACH: collections("items")}, "Items stored."),
        graph(
            "Index memory",
            units.BytesIEC,
            {EACH: collections("index_memory_bytes")},
            "Memory held by the indexes.",
        ),
        graph("Queries", units.OpsPerSecond, {EACH: queries}, "Each query of a batch counts."),
        graph(
            "Records compared for a query",
            units.Short,
            {EACH: f"{rate(collections('query_candidates_total'))} / {queries}"},
            "The work of the average query.",
        ),
        graph(
            "Largest bucket",
            units.Short,
            {EACH: collections("largest_bucket_items")},
            "Entries in the fullest bucket. Sets, text and fields in the lossy modes have none.",
        ),
        graph(
            "Largest bucket's share",
            units.PercentUnit,
            {EACH: leakage("largest_bucket_share")},
            "A sudden rise suggests flooding. It is 100% until vectors are bucketed.",
        ),
    ]


def privacy_panels() -> Panels:
    unbounded = "No bound"
    only_noise = " A collection that is not shown has no bound."
    return [
        figures(
            "Epsilon",
            EACH,
            collections("epsilon"),
            unbounded,
            "The privacy loss of one id over all its releases." + only_noise,
        ),
        figures(
            "Mutual information, at most (bits)",
            EACH,
            leakage("mutual_information"),
            unbounded,
            "What an item tells about its record. Twenty bits single out one in a million."
            + only_noise,
        ),
        figures(
            "Telling neighbours apart, at most (AUC)",
            EACH,
            leakage("neighbour_auc"),
            unbounded,
            "0.5 is guessing, and 1 is certainty." + only_noise,
        ).decimals(3),
        figures(
            "Leakage that attacks achieved, at least",
            EACH + " {{metric}}",
            collections("leakage", 'bound="lower"'),
            "No published audit",
            "From published audits. A better attack may do more.",
        )
        .span(16)
        .height(8),
        graph(
            "Oldest delete still on the disk",
            units.Seconds,
            {EACH: collections("unpurged_age_seconds")},
            "A purge should clear it within --purge-after.",
        ),
    ]


def label_variable(label: str, selector: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).label(label.capitalize()).datasource(SOURCE)
    variable.query(f"label_values({selector}, {label})")
    return variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def as_json() -> str:
    board = (
        dashboard.Dashboard("nearveil")
        .uid("nearveil")
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(label_variable("instance", "nearveil_memory_limit_bytes"))
        .with_variable(
            label_variable("collection", server("nearveil_collection_items"))
            .multi(True)
            .include_all(True)
            .all_value(".+")
            .current(VariableOption(text="All", value="$__all"))
        )
    )
    rows = {
        "Requests": request_panels(),
        "Resources": resource_panels(),
        "Collections": collection_panels(),
        "Privacy": privacy_panels(),
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, placed in enumerate(built.panels or [], 1):
        placed.id_val = number
    return json.dumps(built, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"

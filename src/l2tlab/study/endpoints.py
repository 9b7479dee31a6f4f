"""Check, before anything is trained, that each endpoint names a score that the study will have."""

from l2tlab.core.errors import UserError, unknown
from l2tlab.statistics.questions import Endpoint, check_margin, viewed
from l2tlab.study.evaluation import Evaluation
from l2tlab.study.load import Study
from l2tlab.study.plan import Plan
from l2tlab.study.questions import default_endpoints


def check_endpoints(study: Study, plan: Plan, evaluations: list[Evaluation]) -> None:
    stated = study.file.statistics
    owners = {name: kind for kind in evaluations for name in kind.endpoints()}
    for number, endpoint in enumerate(stated.endpoints or []):
        with study.source.blaming(["statistics", "endpoints", number]):
            if endpoint.evaluation not in owners:
                raise UserError(unknown("evaluation", endpoint.evaluation, owners))
            if endpoint.subsets:
                _check_subsets(endpoint, owners[endpoint.evaluation])
    owners |= {name: kind for kind in evaluations for name in kind.names(study.file)}
    for endpoint in stated.endpoints or default_endpoints(plan):
        is_share = all(m.is_percent for m in owners[endpoint.evaluation].metrics_of(endpoint))
        with study.source.blaming(["statistics", "endpoints" if endpoint.margin else "margin"]):
            check_margin(endpoint.margin or stated.margin, str(endpoint), is_share)


def _check_subsets(endpoint: Endpoint, kind: Evaluation) -> None:
    name = viewed(endpoint.evaluation)
    if (subsets := kind.subsets(name)) is None:
        return
    known = {subset.casefold() for subset in subsets}
    for subset in endpoint.subsets:
        if subset.casefold() not in known:
            raise UserError(f"in {name}, {unknown('subset', subset, subsets)}")
    if endpoint.name and endpoint.name.casefold() in known:
        raise UserError(f"{name} has a subset '{endpoint.name}' already. Choose another `name`.")

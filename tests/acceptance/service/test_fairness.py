from shiftboss.store import keys


def test_one_tenants_backlog_holds_up_neither_another_tenant_nor_its_own_urgent_job(
    new_fleet, database_url
):
    fleet = new_fleet(fleet={"database_url": database_url})
    fleet.start("api")
    with fleet.db.write() as conn:
        fleet.http.headers["Authorization"] = f"Bearer {keys.create(conn, 'ops', admin=True)}"
    backlog = [{"task": "Row. [[job=row]]", "tenant": "bulk"}] * 1000
    for _ in range(2):
        fleet.post("/v1/jobs/batch", {"batch": "rows", "jobs": backlog})
    fleet.start("supervisor", "worker")

    late = [
        fleet.submit("Small. [[job=small]]", tenant="small"),
        fleet.submit("Urgent. [[job=urgent]]", tenant="bulk", priority="high"),
    ]
    patient = fleet.submit("Whenever. [[job=low]]", tenant="bulk", priority="low")

    last = max(fleet.wait(id)["finished_at"] for id in late)
    done = fleet.get("/v1/jobs", batch="rows", status="succeeded", limit=1000)["jobs"]
    assert sum(job["finished_at"] <= last for job in done) < 200
    assert fleet.job(patient)["status"] == "queued"

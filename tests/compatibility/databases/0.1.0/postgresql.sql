CREATE TABLE public.admission (
    turn bigint NOT NULL,
    holdups json NOT NULL
);


CREATE TABLE public.api_keys (
    id text NOT NULL,
    digest text NOT NULL,
    tenant text NOT NULL,
    admin boolean NOT NULL,
    created_at double precision NOT NULL,
    revoked_at double precision
);


CREATE TABLE public.approvals (
    id text NOT NULL,
    job_id text NOT NULL,
    step text NOT NULL,
    entry text NOT NULL,
    subtask_id text,
    kind character varying(32) NOT NULL,
    summary text NOT NULL,
    details json NOT NULL,
    choices json NOT NULL,
    created_at double precision NOT NULL,
    pending_since double precision,
    decision json,
    decided_by text,
    decided_at double precision
);


CREATE TABLE public.artifacts (
    job_id text NOT NULL,
    name text NOT NULL,
    media_type text NOT NULL,
    content bytea NOT NULL
);


CREATE TABLE public.batches (
    name text NOT NULL,
    tenant text NOT NULL,
    submitted_cap bigint,
    operator_cap bigint
);


CREATE TABLE public.calls (
    id text NOT NULL,
    job_id text NOT NULL,
    round integer NOT NULL,
    lease text NOT NULL,
    tenant text NOT NULL,
    team text NOT NULL,
    batch text,
    role text NOT NULL,
    agent text NOT NULL,
    model text NOT NULL,
    subtask_id text,
    attempt integer,
    state character varying(32) NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    micro_usd bigint NOT NULL,
    held_at double precision NOT NULL,
    seconds double precision,
    fault text,
    uncounted boolean
)
WITH (fillfactor='85');


CREATE TABLE public.configs (
    version text NOT NULL,
    team json NOT NULL
);


CREATE TABLE public.effects (
    job_id text NOT NULL,
    key text NOT NULL,
    lease text NOT NULL,
    result json
);


CREATE TABLE public.events (
    job_id text NOT NULL,
    seq integer NOT NULL,
    at double precision NOT NULL,
    type text NOT NULL,
    subtask_id text,
    data json NOT NULL,
    uncounted text
);


CREATE TABLE public.fleet (
    id text NOT NULL,
    epoch bigint NOT NULL,
    rebuilding_until double precision NOT NULL,
    revision bigint NOT NULL,
    controls json NOT NULL
);


CREATE TABLE public.jobs (
    number bigint NOT NULL,
    id text NOT NULL,
    tenant text NOT NULL,
    team text NOT NULL,
    batch text,
    idempotency_key text,
    priority integer NOT NULL,
    request json NOT NULL,
    budget json NOT NULL,
    deadline_seconds double precision,
    webhook_url text,
    status character varying(32) NOT NULL,
    lane text,
    reason_code character varying(32),
    reason_message text,
    typed boolean NOT NULL,
    fixed boolean NOT NULL,
    plan_key text,
    pending_approvals integer NOT NULL,
    answer text,
    output json,
    artifacts json,
    merged text,
    merged_from text,
    config_version text,
    round integer NOT NULL,
    carried json NOT NULL,
    last_event integer NOT NULL,
    created_at double precision NOT NULL,
    deadline_at double precision,
    finished_at double precision
);


CREATE SEQUENCE public.jobs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE public.jobs_number_seq OWNED BY public.jobs.number;


CREATE TABLE public.marks (
    number bigint NOT NULL,
    agent text NOT NULL,
    version text NOT NULL,
    first boolean NOT NULL,
    accepted boolean NOT NULL,
    micro_usd bigint NOT NULL,
    seconds double precision NOT NULL,
    at double precision NOT NULL
);


CREATE SEQUENCE public.marks_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE public.marks_number_seq OWNED BY public.marks.number;


CREATE TABLE public.outbox (
    id text NOT NULL,
    job_id text,
    url text,
    body text NOT NULL,
    tries integer NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision
);


CREATE TABLE public.processes (
    id text NOT NULL,
    queues json NOT NULL,
    slots integer NOT NULL,
    alive_until double precision NOT NULL
);


CREATE TABLE public.shiftboss_version (
    version_num character varying(32) NOT NULL
);


CREATE TABLE public.steps (
    job_id text NOT NULL,
    name text NOT NULL,
    kind character varying(32) NOT NULL,
    subtask_id text,
    attempt integer,
    queue text NOT NULL,
    priority integer NOT NULL,
    input json NOT NULL,
    journal json NOT NULL,
    state character varying(32) NOT NULL,
    due_at double precision NOT NULL,
    lease text,
    blocked_on character varying(32),
    why text,
    revision bigint,
    naps integer NOT NULL,
    provider_errors integer NOT NULL,
    lost_leases integer NOT NULL,
    deaths integer NOT NULL
);


CREATE TABLE public.subtasks (
    job_id text NOT NULL,
    id text NOT NULL,
    revision integer NOT NULL,
    "position" integer NOT NULL,
    agent text NOT NULL,
    planned_for text NOT NULL,
    instruction text NOT NULL,
    depends_on json NOT NULL,
    status character varying(32) NOT NULL,
    attempts integer NOT NULL,
    score double precision,
    output text,
    output_bytes integer NOT NULL,
    feedback text,
    retries integer NOT NULL,
    moved boolean NOT NULL,
    vouched boolean NOT NULL,
    replaced boolean NOT NULL,
    handed_in json,
    reason_code character varying(32),
    reason_message text
);


CREATE TABLE public.summaries (
    job_id text NOT NULL,
    key text NOT NULL,
    text text NOT NULL
);


CREATE TABLE public.totals (
    series text NOT NULL,
    amount bigint NOT NULL,
    until double precision
);


ALTER TABLE ONLY public.jobs ALTER COLUMN number SET DEFAULT nextval('public.jobs_number_seq'::regclass);


ALTER TABLE ONLY public.marks ALTER COLUMN number SET DEFAULT nextval('public.marks_number_seq'::regclass);


INSERT INTO public.admission VALUES (6, '{}');


INSERT INTO public.api_keys VALUES ('00000000', '2915b67b756e9ce00598f192dae2abd1542564de4d6520ac1670021bddd61535', 'acme', true, 1798612826.20673, NULL);


INSERT INTO public.approvals VALUES ('1a2c5adc1ea8585b7c9a63fe0', '1a2c5adc1c73511ca1e045ba7', 'consult:t1:0', 'approval 29df48f86863e470', 't1', 'subtask', 'treasurer is to start on: Do your part. <<subtask t1>>', '{"task": "Count the crates. [[job=waiting]]", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>", "inputs": {}}', '["approve", "deny"]', 1798612828.650064, 1798612828.650064, NULL, NULL, NULL);


INSERT INTO public.batches VALUES ('guide', 'acme', 5000000, NULL);


INSERT INTO public.calls VALUES ('1a2c5adc09e96193e613ed3cc78', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc0955b153437cd68441b', 'acme', 'default', 'guide', 'plan', 'supervisor', 'sim-supervisor', NULL, NULL, 'confirmed', 219, 53, 1078, 1798612828.3175282, 0.0044624360000398156, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc0ccad997653634736a9', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc0c7d80ee664e50ee861', 'acme', 'default', 'guide', 'attempt', 'researcher', 'sim-worker', 't1', 1, 'confirmed', 98, 108, 1325, 1798612828.3638353, 0.0012717220000695306, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc0da80db11548bc55869', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc0d917e086a8514fa201', 'acme', 'default', 'guide', 'verdict', 'supervisor', 'sim-judge', 't1', 1, 'confirmed', 275, 16, 848, 1798612828.3783078, 0.0013204740000674065, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc0e84310f64097c8d2b8', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc0e6d4eb10af0899e721', 'acme', 'default', 'guide', 'attempt', 'researcher', 'sim-worker', 't1', 2, 'confirmed', 251, 108, 1708, 1798612828.3920088, 0.0012528269999165786, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc0f5304d2b68d51f9bae', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc0f3e8916d7452ead261', 'acme', 'default', 'guide', 'verdict', 'supervisor', 'sim-judge', 't1', 2, 'confirmed', 275, 9, 778, 1798612828.4045086, 0.0015710510000417344, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc10361dfbac26b4d41b1', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc100c27b674b50610506', 'acme', 'default', 'guide', 'attempt', 'writer', 'sim-worker', 't2', 1, 'confirmed', 216, 108, 1620, 1798612828.418569, 0.0012751890000117783, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc1103868959ed3add626', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc10e69919af313b8de36', 'acme', 'default', 'guide', 'verdict', 'supervisor', 'sim-judge', 't2', 1, 'confirmed', 394, 16, 1145, 1798612828.4317675, 0.0015188579999403373, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc1192a5acda2b1c13c9c', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc1177ab841d62c1b80c1', 'acme', 'default', 'guide', 'attempt', 'writer', 'sim-worker', 't2', 2, 'confirmed', 368, 108, 2000, 1798612828.4406934, 0.0012974600000461578, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc123c9914ff582ccfbfd', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc122a1041a677d57d63c', 'acme', 'default', 'guide', 'verdict', 'supervisor', 'sim-judge', 't2', 2, 'confirmed', 394, 9, 1075, 1798612828.4515219, 0.0013921259999278845, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc1314488be42dc27cb4c', '1a2c5adc0447ac3fd8a26df48', 0, '1a2c5adc12b27e22a1ab5c1a13c', 'acme', 'default', 'guide', 'synthesis', 'supervisor', 'sim-supervisor', NULL, NULL, 'confirmed', 380, 7, 1020, 1798612828.4652083, 0.001361239000061687, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc2221202bc35c3b29d48', '1a2c5adc203fb500ed50e0845', 0, '1a2c5adc221a13797f6a162f564', 'acme', 'default', NULL, 'attempt', 'writer', 'sim-worker', 't1', 1, 'confirmed', 79, 108, 1278, 1798612828.7061224, 0.001217550999967898, NULL, true);
INSERT INTO public.calls VALUES ('1a2c5adc2503c06396eee318bdb', '1a2c5adc22fea25db2ab0c2e7', 0, '1a2c5adc24f65f96513dcf56173', 'acme', 'default', NULL, 'attempt', 'writer', 'sim-worker', 't1', 1, 'confirmed', 78, 108, 1275, 1798612828.7524493, 0.0014245370000480762, NULL, true);
INSERT INTO public.calls VALUES ('1a2c5adc27bea3acc3fd7851033', '1a2c5adc25a6bb8fe5224df7a', 0, '1a2c5adc27a9efa66dd61086a04', 'acme', 'default', NULL, 'attempt', 'writer', 'sim-worker', 't1', 1, 'open', 451, 1000, 11128, 1798612828.7952883, NULL, NULL, true);
INSERT INTO public.calls VALUES ('1a2c5adc17edc6698aace9d1934', '1a2c5adc1507d874fe6f5307f', 0, '1a2c5adc17d095cbb93ddf1cbad', 'acme', 'default', NULL, 'attempt', 'writer', 'sim-worker', 't1', 1, 'confirmed', 79, 108, 1278, 1798612828.54238, 0.00125347799996689, NULL, NULL);
INSERT INTO public.calls VALUES ('1a2c5adc187d4d876281164e12e', '1a2c5adc1507d874fe6f5307f', 0, '1a2c5adc186dba3d19d9b62a408', 'acme', 'default', NULL, 'verdict', 'supervisor', 'sim-judge', 't1', 1, 'confirmed', 257, 9, 733, 1798612828.5509062, 0.0011736989999917569, NULL, NULL);


INSERT INTO public.configs VALUES ('3499c084dc48', '{"name": "default", "supervisor": {"model": "sim-supervisor", "temperature": null, "prompt": "", "mode": "plan", "max_planning_tokens": 1000, "max_synthesis_tokens": 1000, "max_subtasks": 20, "max_replans": 0, "approve_plan": false, "plan_cache": false, "retry_policy": {"max_retries_per_subtask": 2, "backoff_seconds": [0.0]}, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000, "final": false}, "escalation": {"trigger": ["budget_exceeded", "max_retries"], "fallback_model": "sim-strong", "target": "partial"}}, "agents": [{"name": "researcher", "description": "", "capabilities": [], "model": "sim-worker", "team": null, "prompt": "", "temperature": null, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000}, "tools": [], "validators": [], "output_schema": null, "max_tokens_per_call": 1000, "max_tool_rounds": 8, "candidates": 1, "timeout_seconds": 300.0, "cost_weight": 1.0, "approval": false, "canary": null}, {"name": "writer", "description": "", "capabilities": [], "model": "sim-worker", "team": null, "prompt": "", "temperature": null, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000}, "tools": [], "validators": [{"min_words": 3, "max_words": null, "min_chars": null, "max_chars": null, "pattern": null, "json_schema": null, "sql": null, "python_tests": null, "python_tests_from": null, "function": null}], "output_schema": null, "max_tokens_per_call": 1000, "max_tool_rounds": 8, "candidates": 1, "timeout_seconds": 300.0, "cost_weight": 1.0, "approval": false, "canary": null}, {"name": "treasurer", "description": "", "capabilities": [], "model": "sim-worker", "team": null, "prompt": "", "temperature": null, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000}, "tools": [], "validators": [], "output_schema": null, "max_tokens_per_call": 1000, "max_tool_rounds": 8, "candidates": 1, "timeout_seconds": 300.0, "cost_weight": 1.0, "approval": true, "canary": null}], "budget": {"max_cost_usd": 2.0, "max_total_tokens": 500000, "warning_threshold": 0.8, "per_agent_cap_pct": 1.0}, "nested": {}}');


INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 1, 1798612828.228504, 'status', NULL, '{"status": "queued"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 2, 1798612828.295364, 'status', NULL, '{"status":"running"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 3, 1798612828.342724, 'plan', NULL, '{"subtasks":[{"id":"t1","agent":"researcher","instruction":"Do part 1. <<subtask t1>>","depends_on":[]},{"id":"t2","agent":"writer","instruction":"Do part 2. <<subtask t2>>","depends_on":["t1"]}]}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1507d874fe6f5307f', 1, 1798612828.496073, 'status', NULL, '{"status": "queued"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1507d874fe6f5307f', 2, 1798612828.536379, 'status', NULL, '{"status":"running"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1507d874fe6f5307f', 3, 1798612828.538983, 'plan', NULL, '{"subtasks":[{"id":"t1","agent":"writer","instruction":"Do your part. <<subtask t1>>","depends_on":[]},{"id":"t2","agent":"writer","instruction":"Do your part. <<subtask t2>>","depends_on":["t1"]}]}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 4, 1798612828.369989, 'attempt', 't1', '{"attempt":1,"agent":"researcher","model":"sim-worker","version":"06061b87","output":"<<result t1 try=1 ok=0>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 5, 1798612828.382712, 'verdict', 't1', '{"attempt":1,"accepted":false,"score":3.0,"feedback":"Say where each number comes from."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 6, 1798612828.39632, 'attempt', 't1', '{"attempt":2,"agent":"researcher","model":"sim-worker","version":"06061b87","output":"<<result t1 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 7, 1798612828.410023, 'verdict', 't1', '{"attempt":2,"accepted":true,"score":9.0,"feedback":"Good."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 8, 1798612828.425367, 'attempt', 't2', '{"attempt":1,"agent":"writer","model":"sim-worker","version":"06061b87","output":"<<result t2 try=1 ok=0>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 9, 1798612828.435479, 'verdict', 't2', '{"attempt":1,"accepted":false,"score":3.0,"feedback":"Say where each number comes from."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 11, 1798612828.454856, 'verdict', 't2', '{"attempt":2,"accepted":true,"score":9.0,"feedback":"Good."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 12, 1798612828.469355, 'status', NULL, '{"status":"succeeded"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1507d874fe6f5307f', 5, 1798612828.553944, 'verdict', 't1', '{"attempt":1,"accepted":true,"score":9.0,"feedback":"Good."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1507d874fe6f5307f', 6, 1798612828.565323, 'status', NULL, '{"status":"cancelled"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc0447ac3fd8a26df48', 10, 1798612828.445571, 'attempt', 't2', '{"attempt":2,"agent":"writer","model":"sim-worker","version":"06061b87","output":"<<result t2 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1507d874fe6f5307f', 4, 1798612828.547248, 'attempt', 't1', '{"attempt":1,"agent":"writer","model":"sim-worker","version":"06061b87","output":"<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1c73511ca1e045ba7', 1, 1798612828.615652, 'status', NULL, '{"status": "queued"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc203fb500ed50e0845', 1, 1798612828.675334, 'status', NULL, '{"status": "queued"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc22fea25db2ab0c2e7', 1, 1798612828.719418, 'status', NULL, '{"status": "queued"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc25a6bb8fe5224df7a', 1, 1798612828.762468, 'status', NULL, '{"status": "queued"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc283407bdbbde487cd', 1, 1798612828.803764, 'status', NULL, '{"status": "queued"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1c73511ca1e045ba7', 2, 1798612828.63953, 'status', NULL, '{"status":"running"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1c73511ca1e045ba7', 3, 1798612828.643879, 'plan', NULL, '{"subtasks":[{"id":"t1","agent":"treasurer","instruction":"Do your part. <<subtask t1>>","depends_on":[]}]}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1c73511ca1e045ba7', 4, 1798612828.650064, 'approval', 't1', '{"id":"1a2c5adc1ea8585b7c9a63fe0","kind":"subtask","summary":"treasurer is to start on: Do your part. <<subtask t1>>"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc1c73511ca1e045ba7', 5, 1798612828.650064, 'status', NULL, '{"status":"waiting","reason":{"code":"approval_needed","message":"A person must decide. `shiftboss approvals` lists what waits."}}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc203fb500ed50e0845', 2, 1798612828.700379, 'status', NULL, '{"status":"running"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc203fb500ed50e0845', 3, 1798612828.702975, 'plan', NULL, '{"subtasks":[{"id":"t1","agent":"writer","instruction":"Do your part. <<subtask t1>>","depends_on":[]}]}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc203fb500ed50e0845', 4, 1798612828.710799, 'attempt', 't1', '{"attempt":1,"agent":"writer","model":"sim-worker","version":"06061b87","output":"<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}', '["attempts", "writer"]');
INSERT INTO public.events VALUES ('1a2c5adc22fea25db2ab0c2e7', 2, 1798612828.747398, 'status', NULL, '{"status":"running"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc22fea25db2ab0c2e7', 3, 1798612828.749912, 'plan', NULL, '{"subtasks":[{"id":"t1","agent":"writer","instruction":"Do your part. <<subtask t1>>","depends_on":[]}]}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc25a6bb8fe5224df7a', 2, 1798612828.790596, 'status', NULL, '{"status":"running"}', NULL);
INSERT INTO public.events VALUES ('1a2c5adc25a6bb8fe5224df7a', 3, 1798612828.792887, 'plan', NULL, '{"subtasks":[{"id":"t1","agent":"writer","instruction":"Do your part. <<subtask t1>>","depends_on":[]}]}', NULL);


INSERT INTO public.fleet VALUES ('713b4844d9a7', 1, 0, 1, '{"eased_at": 1, "paused": [], "caps": {"day:fleet": 50000000}, "breakers": {}, "overruns": {}}');


INSERT INTO public.jobs VALUES (3, '1a2c5adc1c73511ca1e045ba7', 'acme', 'default', NULL, NULL, 1, '{"task": "Count the crates. [[job=waiting]]", "plan": [{"id": "t1", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>"}]}', '{}', NULL, NULL, 'waiting', NULL, 'approval_needed', 'A person must decide. `shiftboss approvals` lists what waits.', false, true, NULL, 1, NULL, NULL, NULL, NULL, NULL, '3499c084dc48', 0, '{}', 5, 1798612828.615652, NULL, NULL);
INSERT INTO public.jobs VALUES (4, '1a2c5adc203fb500ed50e0845', 'acme', 'default', NULL, NULL, 1, '{"task": "Count the crates. [[job=unclaimed]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}', '{}', NULL, NULL, 'running', NULL, NULL, NULL, false, true, NULL, 0, NULL, NULL, NULL, NULL, NULL, '3499c084dc48', 0, '{}', 4, 1798612828.675334, NULL, NULL);
INSERT INTO public.jobs VALUES (1, '1a2c5adc0447ac3fd8a26df48', 'acme', 'default', 'guide', 'first', 1, '{"task": "D\u00e9cris le caf\u00e9 \u2615. [[job=succeeded fan=2 shape=chain reject=1]]", "context": {"rows": [1, 2.5, null]}, "output_schema": {"type": "object", "properties": {"text": {"type": "string"}}}, "metadata": {"row": 17}, "idempotency_key": "first"}', '{}', NULL, NULL, 'succeeded', NULL, NULL, NULL, true, false, NULL, 0, '{"text": "FINAL succeeded"}', '{"text":"FINAL succeeded"}', NULL, NULL, NULL, '3499c084dc48', 0, '{}', 12, 1798612828.228504, NULL, 1798612828.469355);
INSERT INTO public.jobs VALUES (5, '1a2c5adc22fea25db2ab0c2e7', 'acme', 'default', NULL, NULL, 1, '{"task": "Count the crates. [[job=saved]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}', '{}', NULL, NULL, 'running', NULL, NULL, NULL, false, true, NULL, 0, NULL, NULL, NULL, NULL, NULL, '3499c084dc48', 0, '{}', 3, 1798612828.719418, NULL, NULL);
INSERT INTO public.jobs VALUES (2, '1a2c5adc1507d874fe6f5307f', 'acme', 'default', NULL, NULL, 1, '{"task": "Count the crates. [[job=cancelled]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}, {"id": "t2", "agent": "writer", "instruction": "Do your part. <<subtask t2>>", "depends_on": ["t1"]}]}', '{}', NULL, NULL, 'cancelled', NULL, NULL, NULL, false, true, NULL, 0, '<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.

Missing from this answer:
- t2 (Do your part. <<subtask t2>>): The job ended before it was done.', NULL, NULL, NULL, NULL, '3499c084dc48', 0, '{}', 6, 1798612828.496073, NULL, 1798612828.565323);
INSERT INTO public.jobs VALUES (6, '1a2c5adc25a6bb8fe5224df7a', 'acme', 'default', NULL, NULL, 1, '{"task": "Count the crates. [[job=in_flight]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}', '{}', NULL, NULL, 'running', NULL, NULL, NULL, false, true, NULL, 0, NULL, NULL, NULL, NULL, NULL, '3499c084dc48', 0, '{}', 3, 1798612828.762468, NULL, NULL);
INSERT INTO public.jobs VALUES (7, '1a2c5adc283407bdbbde487cd', 'acme', 'default', 'guide', 'second', 1, '{"task": "Wait your turn. [[job=queued fan=1]]", "idempotency_key": "second"}', '{}', NULL, NULL, 'queued', 'acme/1/default/guide', NULL, NULL, false, false, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, '{}', 1, 1798612828.803764, NULL, NULL);


INSERT INTO public.marks VALUES (1, 'researcher', '06061b87', true, false, 1325, 0.0012717220000695306, 1798612828.382712);
INSERT INTO public.marks VALUES (2, 'researcher', '06061b87', false, true, 1708, 0.0012528269999165786, 1798612828.410023);
INSERT INTO public.marks VALUES (3, 'writer', '06061b87', true, false, 1620, 0.0012751890000117783, 1798612828.435479);
INSERT INTO public.marks VALUES (4, 'writer', '06061b87', false, true, 2000, 0.0012974600000461578, 1798612828.454856);
INSERT INTO public.marks VALUES (5, 'writer', '06061b87', true, true, 1278, 0.00125347799996689, 1798612828.553944);


INSERT INTO public.shiftboss_version VALUES ('0001');


INSERT INTO public.steps VALUES ('1a2c5adc203fb500ed50e0845', 'validate:t1:1', 'validate', 't1', 1, 'supervisor', 1, '{"candidates":[{"output":"<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.","number":null,"objection":null,"gist":"19f303fd988f4a3b","evidence":[],"files":[],"unsure":false,"version":"06061b87","micro_usd":1278,"seconds":0.001217550999967898}]}', '{}', 'ready', 1798612828.710799, NULL, NULL, NULL, NULL, 0, 0, 0, 0);
INSERT INTO public.steps VALUES ('1a2c5adc1507d874fe6f5307f', 'attempt:t2:1', 'attempt', 't2', 1, 'agent.writer', 1, '{}', '{}', 'stopped', 1798612828.553944, NULL, NULL, NULL, NULL, 0, 0, 0, 0);
INSERT INTO public.steps VALUES ('1a2c5adc1c73511ca1e045ba7', 'consult:t1:0', 'consult', 't1', 0, 'supervisor', 1, '{}', '{}', 'parked', 11798612828.64831, NULL, 'approval', 'A person must decide. `shiftboss approvals` lists what waits.', NULL, 0, 0, 0, 0);
INSERT INTO public.steps VALUES ('1a2c5adc22fea25db2ab0c2e7', 'attempt:t1:1', 'attempt', 't1', 1, 'agent.writer', 1, '{}', '{"output":{"text":"<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.","cut_off":false,"model":"sim-worker","tool_calls":[],"seconds":0.0014245370000480762,"micro_usd":1275}}', 'running', 1798612838.751942, '1a2c5adc24f65f96513dcf56173', NULL, NULL, NULL, 0, 0, 0, 0);
INSERT INTO public.steps VALUES ('1a2c5adc25a6bb8fe5224df7a', 'attempt:t1:1', 'attempt', 't1', 1, 'agent.writer', 1, '{}', '{}', 'running', 1798612838.794854, '1a2c5adc27a9efa66dd61086a04', NULL, NULL, NULL, 0, 0, 0, 0);


INSERT INTO public.subtasks VALUES ('1a2c5adc0447ac3fd8a26df48', 't1', 1, 0, 'researcher', 'researcher', 'Do part 1. <<subtask t1>>', '[]', 'accepted', 2, 9, '<<result t1 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.', 432, 'Good.', 1, false, false, false, NULL, NULL, NULL);
INSERT INTO public.subtasks VALUES ('1a2c5adc0447ac3fd8a26df48', 't2', 1, 1, 'writer', 'writer', 'Do part 2. <<subtask t2>>', '["t1"]', 'accepted', 2, 9, '<<result t2 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.', 432, 'Good.', 1, false, false, false, NULL, NULL, NULL);
INSERT INTO public.subtasks VALUES ('1a2c5adc1507d874fe6f5307f', 't1', 1, 0, 'writer', 'writer', 'Do your part. <<subtask t1>>', '[]', 'accepted', 1, 9, '<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.', 432, 'Good.', 0, false, false, false, NULL, NULL, NULL);
INSERT INTO public.subtasks VALUES ('1a2c5adc1507d874fe6f5307f', 't2', 1, 1, 'writer', 'writer', 'Do your part. <<subtask t2>>', '["t1"]', 'running', 0, NULL, NULL, 0, NULL, 0, false, false, false, NULL, NULL, NULL);
INSERT INTO public.subtasks VALUES ('1a2c5adc1c73511ca1e045ba7', 't1', 1, 0, 'treasurer', 'treasurer', 'Do your part. <<subtask t1>>', '[]', 'waiting', 0, NULL, NULL, 0, NULL, 0, false, false, false, NULL, NULL, NULL);
INSERT INTO public.subtasks VALUES ('1a2c5adc203fb500ed50e0845', 't1', 1, 0, 'writer', 'writer', 'Do your part. <<subtask t1>>', '[]', 'validating', 1, NULL, NULL, 0, NULL, 0, false, false, false, NULL, NULL, NULL);
INSERT INTO public.subtasks VALUES ('1a2c5adc22fea25db2ab0c2e7', 't1', 1, 0, 'writer', 'writer', 'Do your part. <<subtask t1>>', '[]', 'running', 0, NULL, NULL, 0, NULL, 0, false, false, false, NULL, NULL, NULL);
INSERT INTO public.subtasks VALUES ('1a2c5adc25a6bb8fe5224df7a', 't1', 1, 0, 'writer', 'writer', 'Do your part. <<subtask t1>>', '[]', 'running', 0, NULL, NULL, 0, NULL, 0, false, false, false, NULL, NULL, NULL);


INSERT INTO public.totals VALUES ('["confirmed", "researcher", "sim-worker"]', 3033, NULL);
INSERT INTO public.totals VALUES ('["confirmed", "supervisor", "sim-judge"]', 4579, NULL);
INSERT INTO public.totals VALUES ('["confirmed", "supervisor", "sim-supervisor"]', 2098, NULL);
INSERT INTO public.totals VALUES ('["confirmed", "writer", "sim-worker"]', 4898, NULL);
INSERT INTO public.totals VALUES ('["microseconds", "sim-judge"]', 6976, NULL);
INSERT INTO public.totals VALUES ('["microseconds", "sim-supervisor"]', 5823, NULL);
INSERT INTO public.totals VALUES ('["microseconds", "sim-worker"]', 6350, NULL);
INSERT INTO public.totals VALUES ('["period_spent", "day", "1798588800.0", "agent:researcher"]', 3033, 1798675200);
INSERT INTO public.totals VALUES ('["period_spent", "day", "1798588800.0", "agent:supervisor"]', 6677, 1798675200);
INSERT INTO public.totals VALUES ('["period_spent", "day", "1798588800.0", "agent:writer"]', 4898, 1798675200);
INSERT INTO public.totals VALUES ('["period_spent", "day", "1798588800.0", "fleet"]', 14608, 1798675200);
INSERT INTO public.totals VALUES ('["period_spent", "day", "1798588800.0", "tenant:acme"]', 14608, 1798675200);
INSERT INTO public.totals VALUES ('["period_spent", "hour", "1798610400.0", "agent:researcher"]', 3033, 1798614000);
INSERT INTO public.totals VALUES ('["period_spent", "hour", "1798610400.0", "agent:supervisor"]', 6677, 1798614000);
INSERT INTO public.totals VALUES ('["period_spent", "hour", "1798610400.0", "agent:writer"]', 4898, 1798614000);
INSERT INTO public.totals VALUES ('["period_spent", "hour", "1798610400.0", "fleet"]', 14608, 1798614000);
INSERT INTO public.totals VALUES ('["period_spent", "hour", "1798610400.0", "tenant:acme"]', 14608, 1798614000);
INSERT INTO public.totals VALUES ('["period_spent", "month", "1796083200.0", "agent:researcher"]', 3033, 1798761600);
INSERT INTO public.totals VALUES ('["period_spent", "month", "1796083200.0", "agent:supervisor"]', 6677, 1798761600);
INSERT INTO public.totals VALUES ('["period_spent", "month", "1796083200.0", "agent:writer"]', 4898, 1798761600);
INSERT INTO public.totals VALUES ('["period_spent", "month", "1796083200.0", "fleet"]', 14608, 1798761600);
INSERT INTO public.totals VALUES ('["period_spent", "month", "1796083200.0", "tenant:acme"]', 14608, 1798761600);
INSERT INTO public.totals VALUES ('["timed", "sim-judge", "0.25"]', 5, NULL);
INSERT INTO public.totals VALUES ('["timed", "sim-supervisor", "0.25"]', 2, NULL);
INSERT INTO public.totals VALUES ('["timed", "sim-worker", "0.25"]', 5, NULL);
INSERT INTO public.totals VALUES ('["tokens", "researcher", "sim-worker", "input"]', 349, NULL);
INSERT INTO public.totals VALUES ('["tokens", "researcher", "sim-worker", "output"]', 216, NULL);
INSERT INTO public.totals VALUES ('["tokens", "supervisor", "sim-judge", "input"]', 1595, NULL);
INSERT INTO public.totals VALUES ('["tokens", "supervisor", "sim-judge", "output"]', 59, NULL);
INSERT INTO public.totals VALUES ('["tokens", "supervisor", "sim-supervisor", "input"]', 599, NULL);
INSERT INTO public.totals VALUES ('["tokens", "supervisor", "sim-supervisor", "output"]', 60, NULL);
INSERT INTO public.totals VALUES ('["tokens", "writer", "sim-worker", "input"]', 663, NULL);
INSERT INTO public.totals VALUES ('["tokens", "writer", "sim-worker", "output"]', 324, NULL);
INSERT INTO public.totals VALUES ('["attempts", "researcher"]', 2, NULL);
INSERT INTO public.totals VALUES ('["attempts", "writer"]', 3, NULL);
INSERT INTO public.totals VALUES ('["jobs", "cancelled", ""]', 1, NULL);
INSERT INTO public.totals VALUES ('["jobs", "succeeded", ""]', 1, NULL);
INSERT INTO public.totals VALUES ('["verdicts", "researcher", "accepted"]', 1, NULL);
INSERT INTO public.totals VALUES ('["verdicts", "researcher", "rejected"]', 1, NULL);
INSERT INTO public.totals VALUES ('["verdicts", "writer", "accepted"]', 2, NULL);
INSERT INTO public.totals VALUES ('["verdicts", "writer", "rejected"]', 1, NULL);


SELECT pg_catalog.setval('public.jobs_number_seq', 7, true);


SELECT pg_catalog.setval('public.marks_number_seq', 5, true);


ALTER TABLE ONLY public.admission
    ADD CONSTRAINT admission_pkey PRIMARY KEY (turn);


ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_digest_key UNIQUE (digest);


ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.artifacts
    ADD CONSTRAINT artifacts_pkey PRIMARY KEY (job_id, name);


ALTER TABLE ONLY public.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (name, tenant);


ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.configs
    ADD CONSTRAINT configs_pkey PRIMARY KEY (version);


ALTER TABLE ONLY public.effects
    ADD CONSTRAINT effects_pkey PRIMARY KEY (job_id, key);


ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (job_id, seq);


ALTER TABLE ONLY public.fleet
    ADD CONSTRAINT fleet_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_id_key UNIQUE (id);


ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (number);


ALTER TABLE ONLY public.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (number);


ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.processes
    ADD CONSTRAINT processes_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.shiftboss_version
    ADD CONSTRAINT shiftboss_version_pkc PRIMARY KEY (version_num);


ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (job_id, name);


ALTER TABLE ONLY public.subtasks
    ADD CONSTRAINT subtasks_pkey PRIMARY KEY (job_id, id);


ALTER TABLE ONLY public.summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (job_id, key);


ALTER TABLE ONLY public.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (series);


CREATE INDEX approvals_by_job ON public.approvals USING btree (job_id);


CREATE INDEX approvals_pending ON public.approvals USING btree (pending_since) WHERE (pending_since IS NOT NULL);


CREATE INDEX calls_by_batch ON public.calls USING btree (batch, tenant) WHERE (batch IS NOT NULL);


CREATE INDEX calls_by_job ON public.calls USING btree (job_id);


CREATE INDEX calls_by_time ON public.calls USING btree (held_at);


CREATE INDEX calls_uncounted ON public.calls USING btree (uncounted) WHERE (uncounted IS NOT NULL);


CREATE INDEX events_uncounted ON public.events USING btree (uncounted) WHERE (uncounted IS NOT NULL);


CREATE INDEX jobs_by_batch ON public.jobs USING btree (batch, tenant, number) WHERE (batch IS NOT NULL);


CREATE INDEX jobs_by_deadline ON public.jobs USING btree (deadline_at) WHERE (deadline_at IS NOT NULL);


CREATE INDEX jobs_by_finish ON public.jobs USING btree (finished_at) WHERE (finished_at IS NOT NULL);


CREATE UNIQUE INDEX jobs_by_key ON public.jobs USING btree (idempotency_key, tenant) WHERE (idempotency_key IS NOT NULL);


CREATE INDEX jobs_by_plan ON public.jobs USING btree (plan_key, number) WHERE (plan_key IS NOT NULL);


CREATE INDEX jobs_by_reason ON public.jobs USING btree (reason_code, number) WHERE (reason_code IS NOT NULL);


CREATE INDEX jobs_by_status ON public.jobs USING btree (status, number);


CREATE INDEX jobs_by_tenant ON public.jobs USING btree (tenant, number);


CREATE INDEX jobs_by_tenant_and_status ON public.jobs USING btree (tenant, status, number);


CREATE INDEX jobs_in_line ON public.jobs USING btree (lane, number) WHERE (lane IS NOT NULL);


CREATE INDEX marks_by_agent ON public.marks USING btree (agent, at);


CREATE INDEX outbox_by_due_time ON public.outbox USING btree (due_at);


CREATE INDEX steps_by_state ON public.steps USING btree (state);


ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT approvals_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.artifacts
    ADD CONSTRAINT artifacts_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.effects
    ADD CONSTRAINT effects_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.subtasks
    ADD CONSTRAINT subtasks_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;


ALTER TABLE ONLY public.summaries
    ADD CONSTRAINT summaries_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;

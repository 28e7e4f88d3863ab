PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE admission (
	turn BIGINT NOT NULL, 
	holdups JSON NOT NULL, 
	PRIMARY KEY (turn)
);
INSERT INTO "admission" VALUES(6,'{}');
CREATE TABLE api_keys (
	id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	admin BOOLEAN NOT NULL, 
	created_at DOUBLE NOT NULL, 
	revoked_at DOUBLE, 
	PRIMARY KEY (id), 
	UNIQUE (digest)
);
INSERT INTO "api_keys" VALUES('00000000','2915b67b756e9ce00598f192dae2abd1542564de4d6520ac1670021bddd61535','acme',1,1.79861282263300704953e+09,NULL);
CREATE TABLE approvals (
	id TEXT NOT NULL, 
	job_id TEXT NOT NULL, 
	step TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	subtask_id TEXT, 
	kind VARCHAR(32) NOT NULL, 
	summary TEXT NOT NULL, 
	details JSON NOT NULL, 
	choices JSON NOT NULL, 
	created_at DOUBLE NOT NULL, 
	pending_since DOUBLE, 
	decision JSON, 
	decided_by TEXT, 
	decided_at DOUBLE, 
	PRIMARY KEY (id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "approvals" VALUES('1a2c5adb65fc6ba26ab1ef43a','1a2c5adb645c14c55ea98f099','consult:t1:0','approval 29df48f86863e470','t1','subtask','treasurer is to start on: Do your part. <<subtask t1>>','{"task": "Count the crates. [[job=waiting]]", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>", "inputs": {}}','["approve", "deny"]',1.79861282569398427014e+09,1.79861282569398427014e+09,NULL,NULL,NULL);
CREATE TABLE artifacts (
	job_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	media_type TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (job_id, name), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
CREATE TABLE batches (
	name TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	submitted_cap BIGINT, 
	operator_cap BIGINT, 
	PRIMARY KEY (name, tenant)
);
INSERT INTO "batches" VALUES('guide','acme',5000000,NULL);
CREATE TABLE calls (
	id TEXT NOT NULL, 
	job_id TEXT NOT NULL, 
	round INTEGER NOT NULL, 
	lease TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	team TEXT NOT NULL, 
	batch TEXT, 
	role TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	model TEXT NOT NULL, 
	subtask_id TEXT, 
	attempt INTEGER, 
	state VARCHAR(32) NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	micro_usd BIGINT NOT NULL, 
	held_at DOUBLE NOT NULL, 
	seconds DOUBLE, 
	fault TEXT, 
	uncounted BOOLEAN, 
	PRIMARY KEY (id)
);
INSERT INTO "calls" VALUES('1a2c5adb40534a3ba1be97ceada','1a2c5adb34798a265cc91ab94',0,'1a2c5adb3e2dbe8f61975836a83','acme','default','guide','plan','supervisor','sim-supervisor',NULL,NULL,'confirmed',219,53,1078,1.79861282509202647207e+09,1.96753512000100272416e-01,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb500ad080a25477c63cc','1a2c5adb34798a265cc91ab94',0,'1a2c5adb4ea910e73b41a5079bb','acme','default','guide','attempt','researcher','sim-worker','t1',1,'confirmed',98,108,1325,1.79861282533959794039e+09,1.4723660000299787498e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb51700aac2cffe530760','1a2c5adb34798a265cc91ab94',0,'1a2c5adb50ae3f15d809df914fe','acme','default','guide','verdict','supervisor','sim-judge','t1',1,'confirmed',275,16,848,1.79861282536585974692e+09,1.7341640000267943833e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb524fb279e0627f8b995','1a2c5adb34798a265cc91ab94',0,'1a2c5adb522a7910d56d14c6c93','acme','default','guide','attempt','researcher','sim-worker','t1',2,'confirmed',251,108,1708,1.79861282537964701656e+09,1.44490499997118604369e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb5309e86a6e818702454','1a2c5adb34798a265cc91ab94',0,'1a2c5adb52da28bf9e78350e661','acme','default','guide','verdict','supervisor','sim-judge','t1',2,'confirmed',275,9,778,1.79861282539157152178e+09,1.62284700002146564656e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb53caba8f1cec6285b0d','1a2c5adb34798a265cc91ab94',0,'1a2c5adb53908e8015ed00c352e','acme','default','guide','attempt','writer','sim-worker','t2',1,'confirmed',216,108,1620,1.79861282540282964702e+09,2.78599000000667729182e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb54c74ed85daa7bb2e05','1a2c5adb34798a265cc91ab94',0,'1a2c5adb54936e5063cb9a466e0','acme','default','guide','verdict','supervisor','sim-judge','t2',1,'confirmed',394,16,1145,1.79861282541889500614e+09,1.74537600003077386645e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb557852718eaaf8613c0','1a2c5adb34798a265cc91ab94',0,'1a2c5adb5544db0b78cd9caca4d','acme','default','guide','attempt','writer','sim-worker','t2',2,'confirmed',368,108,2000,1.79861282543094897273e+09,1.79057000002558197593e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb564148cfd61b07f3627','1a2c5adb34798a265cc91ab94',0,'1a2c5adb56298c5984cdb31134b','acme','default','guide','verdict','supervisor','sim-judge','t2',2,'confirmed',394,9,1075,1.79861282544370532036e+09,1.43873299998631409835e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb5806daa72f3e65bbd8c','1a2c5adb34798a265cc91ab94',0,'1a2c5adb56c6f80676b98b861bb','acme','default','guide','synthesis','supervisor','sim-supervisor',NULL,NULL,'confirmed',380,7,1020,1.79861282547177290915e+09,1.60944200001722492743e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb6075632cb0374b21e78','1a2c5adb5e2383484193016d7',0,'1a2c5adb6058cdcb740ef8abf2d','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'confirmed',79,108,1278,1.79861282560649847982e+09,1.49283499990815471392e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb61127e86334dfafd887','1a2c5adb5e2383484193016d7',0,'1a2c5adb60ffabf2072c2efa60a','acme','default',NULL,'verdict','supervisor','sim-judge','t1',1,'confirmed',257,9,733,1.7986128256164364815e+09,1.42528800006402889266e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2c5adb68a3df720613c22aa87','1a2c5adb6736b74db5036f548',0,'1a2c5adb68884298765d8586ebf','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'confirmed',79,108,1278,1.79861282573754024506e+09,1.33353700005045539001e-03,NULL,1);
INSERT INTO "calls" VALUES('1a2c5adb6afff9d0268aadc3a05','1a2c5adb69787a43697fcb451',0,'1a2c5adb6ad8be11381f95977a5','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'confirmed',78,108,1275,1798612825.77449,1.36229100007767556235e-03,NULL,1);
INSERT INTO "calls" VALUES('1a2c5adb6d2edc2d0f39d4fc8bc','1a2c5adb6b81f6e591964f3ae',0,'1a2c5adb6d0245a3d55b62d7cee','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'open',451,1000,11128,1.79861282580958557124e+09,NULL,NULL,1);
CREATE TABLE configs (
	version TEXT NOT NULL, 
	team JSON NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "configs" VALUES('3499c084dc48','{"name": "default", "supervisor": {"model": "sim-supervisor", "temperature": null, "prompt": "", "mode": "plan", "max_planning_tokens": 1000, "max_synthesis_tokens": 1000, "max_subtasks": 20, "max_replans": 0, "approve_plan": false, "plan_cache": false, "retry_policy": {"max_retries_per_subtask": 2, "backoff_seconds": [0.0]}, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000, "final": false}, "escalation": {"trigger": ["budget_exceeded", "max_retries"], "fallback_model": "sim-strong", "target": "partial"}}, "agents": [{"name": "researcher", "description": "", "capabilities": [], "model": "sim-worker", "team": null, "prompt": "", "temperature": null, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000}, "tools": [], "validators": [], "output_schema": null, "max_tokens_per_call": 1000, "max_tool_rounds": 8, "candidates": 1, "timeout_seconds": 300.0, "cost_weight": 1.0, "approval": false, "canary": null}, {"name": "writer", "description": "", "capabilities": [], "model": "sim-worker", "team": null, "prompt": "", "temperature": null, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000}, "tools": [], "validators": [{"min_words": 3, "max_words": null, "min_chars": null, "max_chars": null, "pattern": null, "json_schema": null, "sql": null, "python_tests": null, "python_tests_from": null, "function": null}], "output_schema": null, "max_tokens_per_call": 1000, "max_tool_rounds": 8, "candidates": 1, "timeout_seconds": 300.0, "cost_weight": 1.0, "approval": false, "canary": null}, {"name": "treasurer", "description": "", "capabilities": [], "model": "sim-worker", "team": null, "prompt": "", "temperature": null, "validation": {"method": "llm-as-judge", "model": "sim-judge", "acceptance_threshold": 7.0, "criteria": "", "max_tokens": 1000}, "tools": [], "validators": [], "output_schema": null, "max_tokens_per_call": 1000, "max_tool_rounds": 8, "candidates": 1, "timeout_seconds": 300.0, "cost_weight": 1.0, "approval": true, "canary": null}], "budget": {"max_cost_usd": 2.0, "max_total_tokens": 500000, "warning_threshold": 0.8, "per_agent_cap_pct": 1.0}, "nested": {}}');
CREATE TABLE effects (
	job_id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	lease TEXT NOT NULL, 
	result JSON, 
	PRIMARY KEY (job_id, "key"), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
CREATE TABLE events (
	job_id TEXT NOT NULL, 
	seq INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	type TEXT NOT NULL, 
	subtask_id TEXT, 
	data JSON NOT NULL, 
	uncounted TEXT, 
	PRIMARY KEY (job_id, seq), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',1,1.79861282490199518198e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',2,1.79861282494500422475e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',3,1.79861282530501031878e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "researcher", "instruction": "Do part 1. <<subtask t1>>", "depends_on": []}, {"id": "t2", "agent": "writer", "instruction": "Do part 2. <<subtask t2>>", "depends_on": ["t1"]}]}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',4,1.79861282534898519512e+09,'attempt','t1','{"attempt": 1, "agent": "researcher", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=1 ok=0>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',5,1.79861282537099266055e+09,'verdict','t1','{"attempt": 1, "accepted": false, "score": 3.0, "feedback": "Say where each number comes from."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',6,1.79861282538398790358e+09,'attempt','t1','{"attempt": 2, "agent": "researcher", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',7,1.79861282539601778987e+09,'verdict','t1','{"attempt": 2, "accepted": true, "score": 9.0, "feedback": "Good."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',8,1.79861282541299605372e+09,'attempt','t2','{"attempt": 1, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t2 try=1 ok=0>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',9,1798612825.42402,'verdict','t2','{"attempt": 1, "accepted": false, "score": 3.0, "feedback": "Say where each number comes from."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',10,1.79861282543798089031e+09,'attempt','t2','{"attempt": 2, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t2 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',11,1.79861282544799900053e+09,'verdict','t2','{"attempt": 2, "accepted": true, "score": 9.0, "feedback": "Good."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb34798a265cc91ab94',12,1.79861282554801845548e+09,'status',NULL,'{"status": "succeeded"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb5e2383484193016d7',1,1.79861282556998586658e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb5e2383484193016d7',2,1.79861282559899377823e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb5e2383484193016d7',3,1.79861282560301733021e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}, {"id": "t2", "agent": "writer", "instruction": "Do your part. <<subtask t2>>", "depends_on": ["t1"]}]}',NULL);
INSERT INTO "events" VALUES('1a2c5adb5e2383484193016d7',4,1.79861282561198925974e+09,'attempt','t1','{"attempt": 1, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb5e2383484193016d7',5,1.79861282562100148205e+09,'verdict','t1','{"attempt": 1, "accepted": true, "score": 9.0, "feedback": "Good."}',NULL);
INSERT INTO "events" VALUES('1a2c5adb5e2383484193016d7',6,1.79861282563101959226e+09,'status',NULL,'{"status": "cancelled"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb645c14c55ea98f099',1,1.7986128256679937839e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb645c14c55ea98f099',2,1.79861282568400645252e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb645c14c55ea98f099',3,1.79861282568798971177e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2c5adb645c14c55ea98f099',4,1.79861282569398427014e+09,'approval','t1','{"id": "1a2c5adb65fc6ba26ab1ef43a", "kind": "subtask", "summary": "treasurer is to start on: Do your part. <<subtask t1>>"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb645c14c55ea98f099',5,1.79861282569398427014e+09,'status',NULL,'{"status": "waiting", "reason": {"code": "approval_needed", "message": "A person must decide. `shiftboss approvals` lists what waits."}}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6736b74db5036f548',1,1.79861282571498608587e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6736b74db5036f548',2,1.79861282572999286654e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6736b74db5036f548',3,1.79861282573401641843e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6736b74db5036f548',4,1.79861282574399423605e+09,'attempt','t1','{"attempt": 1, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}','["attempts", "writer"]');
INSERT INTO "events" VALUES('1a2c5adb69787a43697fcb451',1,1.79861282575099468228e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb69787a43697fcb451',2,1.7986128257670073509e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb69787a43697fcb451',3,1.79861282576998472216e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6b81f6e591964f3ae',1,1.79861282578398585314e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6b81f6e591964f3ae',2,1.7986128258020102978e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6b81f6e591964f3ae',3,1.79861282580498743058e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2c5adb6d9e04a488c4b969c',1,1.79861282581701731678e+09,'status',NULL,'{"status": "queued"}',NULL);
CREATE TABLE fleet (
	id TEXT NOT NULL, 
	epoch BIGINT NOT NULL, 
	rebuilding_until DOUBLE NOT NULL, 
	revision BIGINT NOT NULL, 
	controls JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "fleet" VALUES('abc5264be59a',1,0.0,1,'{"eased_at": 1, "paused": [], "caps": {"day:fleet": 50000000}, "breakers": {}, "overruns": {}}');
CREATE TABLE jobs (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	team TEXT NOT NULL, 
	batch TEXT, 
	idempotency_key TEXT, 
	priority INTEGER NOT NULL, 
	request JSON NOT NULL, 
	budget JSON NOT NULL, 
	deadline_seconds DOUBLE, 
	webhook_url TEXT, 
	status VARCHAR(32) NOT NULL, 
	lane TEXT, 
	reason_code VARCHAR(32), 
	reason_message TEXT, 
	typed BOOLEAN NOT NULL, 
	fixed BOOLEAN NOT NULL, 
	plan_key TEXT, 
	pending_approvals INTEGER NOT NULL, 
	answer TEXT, 
	output JSON, 
	artifacts JSON, 
	merged TEXT, 
	merged_from TEXT, 
	config_version TEXT, 
	round INTEGER NOT NULL, 
	carried JSON NOT NULL, 
	last_event INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	deadline_at DOUBLE, 
	finished_at DOUBLE, 
	UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'1a2c5adb34798a265cc91ab94','acme','default','guide','first',1,'{"task": "D\u00e9cris le caf\u00e9 \u2615. [[job=succeeded fan=2 shape=chain reject=1]]", "context": {"rows": [1, 2.5, null]}, "output_schema": {"type": "object", "properties": {"text": {"type": "string"}}}, "metadata": {"row": 17}, "idempotency_key": "first"}','{}',NULL,NULL,'succeeded',NULL,NULL,NULL,1,0,NULL,0,'{"text": "FINAL succeeded"}','{"text": "FINAL succeeded"}',NULL,NULL,NULL,'3499c084dc48',0,'{}',12,1.79861282490199518198e+09,NULL,1.79861282554801845548e+09);
INSERT INTO "jobs" VALUES(2,'1a2c5adb5e2383484193016d7','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=cancelled]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}, {"id": "t2", "agent": "writer", "instruction": "Do your part. <<subtask t2>>", "depends_on": ["t1"]}]}','{}',NULL,NULL,'cancelled',NULL,NULL,NULL,0,1,NULL,0,'<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.

Missing from this answer:
- t2 (Do your part. <<subtask t2>>): The job ended before it was done.',NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',6,1.79861282556998586658e+09,NULL,1.79861282563101959226e+09);
INSERT INTO "jobs" VALUES(3,'1a2c5adb645c14c55ea98f099','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=waiting]]", "plan": [{"id": "t1", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'waiting',NULL,'approval_needed','A person must decide. `shiftboss approvals` lists what waits.',0,1,NULL,1,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',5,1.7986128256679937839e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(4,'1a2c5adb6736b74db5036f548','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=unclaimed]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'running',NULL,NULL,NULL,0,1,NULL,0,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',4,1.79861282571498608587e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(5,'1a2c5adb69787a43697fcb451','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=saved]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'running',NULL,NULL,NULL,0,1,NULL,0,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',3,1.79861282575099468228e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(6,'1a2c5adb6b81f6e591964f3ae','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=in_flight]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'running',NULL,NULL,NULL,0,1,NULL,0,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',3,1.79861282578398585314e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(7,'1a2c5adb6d9e04a488c4b969c','acme','default','guide','second',1,'{"task": "Wait your turn. [[job=queued fan=1]]", "idempotency_key": "second"}','{}',NULL,NULL,'queued','acme/1/default/guide',NULL,NULL,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,'{}',1,1.79861282581701731678e+09,NULL,NULL);
CREATE TABLE marks (
	number INTEGER NOT NULL, 
	agent TEXT NOT NULL, 
	version TEXT NOT NULL, 
	first BOOLEAN NOT NULL, 
	accepted BOOLEAN NOT NULL, 
	micro_usd BIGINT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (number)
);
INSERT INTO "marks" VALUES(1,'researcher','06061b87',1,0,1325,1.4723660000299787498e-03,1.79861282537099266055e+09);
INSERT INTO "marks" VALUES(2,'researcher','06061b87',0,1,1708,1.44490499997118604369e-03,1.79861282539601778987e+09);
INSERT INTO "marks" VALUES(3,'writer','06061b87',1,0,1620,2.78599000000667729182e-03,1798612825.42402);
INSERT INTO "marks" VALUES(4,'writer','06061b87',0,1,2000,1.79057000002558197593e-03,1.79861282544799900053e+09);
INSERT INTO "marks" VALUES(5,'writer','06061b87',1,1,1278,1.49283499990815471392e-03,1.79861282562100148205e+09);
CREATE TABLE outbox (
	id TEXT NOT NULL, 
	job_id TEXT, 
	url TEXT, 
	body TEXT NOT NULL, 
	tries INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	due_at DOUBLE, 
	PRIMARY KEY (id)
);
CREATE TABLE processes (
	id TEXT NOT NULL, 
	queues JSON NOT NULL, 
	slots INTEGER NOT NULL, 
	alive_until DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE shiftboss_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT shiftboss_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "shiftboss_version" VALUES('0001');
CREATE TABLE steps (
	job_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	kind VARCHAR(32) NOT NULL, 
	subtask_id TEXT, 
	attempt INTEGER, 
	queue TEXT NOT NULL, 
	priority INTEGER NOT NULL, 
	input JSON NOT NULL, 
	journal JSON NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	due_at DOUBLE NOT NULL, 
	lease TEXT, 
	blocked_on VARCHAR(32), 
	why TEXT, 
	revision BIGINT, 
	naps INTEGER NOT NULL, 
	provider_errors INTEGER NOT NULL, 
	lost_leases INTEGER NOT NULL, 
	deaths INTEGER NOT NULL, 
	PRIMARY KEY (job_id, name), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "steps" VALUES('1a2c5adb5e2383484193016d7','attempt:t2:1','attempt','t2',1,'agent.writer',1,'{}','{}','stopped',1.79861282562100148205e+09,NULL,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2c5adb645c14c55ea98f099','consult:t1:0','consult','t1',0,'supervisor',1,'{}','{}','parked',1.17986128256932868959e+10,NULL,'approval','A person must decide. `shiftboss approvals` lists what waits.',NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2c5adb6736b74db5036f548','validate:t1:1','validate','t1',1,'supervisor',1,'{"candidates": [{"output": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.", "number": null, "objection": null, "gist": "19f303fd988f4a3b", "evidence": [], "files": [], "unsure": false, "version": "06061b87", "micro_usd": 1278, "seconds": 0.0013335370000504554}]}','{}','ready',1.79861282574399423605e+09,NULL,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2c5adb69787a43697fcb451','attempt:t1:1','attempt','t1',1,'agent.writer',1,'{}','{"output": {"text": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.", "cut_off": false, "model": "sim-worker", "tool_calls": [], "seconds": 0.0013622910000776756, "micro_usd": 1275}}','running',1.79861283577300214769e+09,'1a2c5adb6ad8be11381f95977a5',NULL,NULL,NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2c5adb6b81f6e591964f3ae','attempt:t1:1','attempt','t1',1,'agent.writer',1,'{}','{}','running',1.79861283580800509454e+09,'1a2c5adb6d0245a3d55b62d7cee',NULL,NULL,NULL,0,0,0,0);
CREATE TABLE subtasks (
	job_id TEXT NOT NULL, 
	id TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	agent TEXT NOT NULL, 
	planned_for TEXT NOT NULL, 
	instruction TEXT NOT NULL, 
	depends_on JSON NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	attempts INTEGER NOT NULL, 
	score DOUBLE, 
	output TEXT, 
	output_bytes INTEGER NOT NULL, 
	feedback TEXT, 
	retries INTEGER NOT NULL, 
	moved BOOLEAN NOT NULL, 
	vouched BOOLEAN NOT NULL, 
	replaced BOOLEAN NOT NULL, 
	handed_in JSON, 
	reason_code VARCHAR(32), 
	reason_message TEXT, 
	PRIMARY KEY (job_id, id), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "subtasks" VALUES('1a2c5adb34798a265cc91ab94','t1',1,0,'researcher','researcher','Do part 1. <<subtask t1>>','[]','accepted',2,9.0,'<<result t1 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.',432,'Good.',1,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2c5adb34798a265cc91ab94','t2',1,1,'writer','writer','Do part 2. <<subtask t2>>','["t1"]','accepted',2,9.0,'<<result t2 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.',432,'Good.',1,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2c5adb5e2383484193016d7','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','accepted',1,9.0,'<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.',432,'Good.',0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2c5adb5e2383484193016d7','t2',1,1,'writer','writer','Do your part. <<subtask t2>>','["t1"]','running',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2c5adb645c14c55ea98f099','t1',1,0,'treasurer','treasurer','Do your part. <<subtask t1>>','[]','waiting',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2c5adb6736b74db5036f548','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','validating',1,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2c5adb69787a43697fcb451','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','running',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2c5adb6b81f6e591964f3ae','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','running',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
CREATE TABLE summaries (
	job_id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (job_id, "key"), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
CREATE TABLE totals (
	series TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	until DOUBLE, 
	PRIMARY KEY (series)
);
INSERT INTO "totals" VALUES('["confirmed", "researcher", "sim-worker"]',3033,NULL);
INSERT INTO "totals" VALUES('["confirmed", "supervisor", "sim-judge"]',4579,NULL);
INSERT INTO "totals" VALUES('["confirmed", "supervisor", "sim-supervisor"]',2098,NULL);
INSERT INTO "totals" VALUES('["confirmed", "writer", "sim-worker"]',4898,NULL);
INSERT INTO "totals" VALUES('["microseconds", "sim-judge"]',7964,NULL);
INSERT INTO "totals" VALUES('["microseconds", "sim-supervisor"]',198362,NULL);
INSERT INTO "totals" VALUES('["microseconds", "sim-worker"]',8983,NULL);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798588800.0", "agent:researcher"]',3033,1798675200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798588800.0", "agent:supervisor"]',6677,1798675200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798588800.0", "agent:writer"]',4898,1798675200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798588800.0", "fleet"]',14608,1798675200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798588800.0", "tenant:acme"]',14608,1798675200.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798610400.0", "agent:researcher"]',3033,1798614000.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798610400.0", "agent:supervisor"]',6677,1798614000.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798610400.0", "agent:writer"]',4898,1798614000.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798610400.0", "fleet"]',14608,1798614000.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798610400.0", "tenant:acme"]',14608,1798614000.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "agent:researcher"]',3033,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "agent:supervisor"]',6677,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "agent:writer"]',4898,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "fleet"]',14608,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "tenant:acme"]',14608,1798761600.0);
INSERT INTO "totals" VALUES('["timed", "sim-judge", "0.25"]',5,NULL);
INSERT INTO "totals" VALUES('["timed", "sim-supervisor", "0.25"]',2,NULL);
INSERT INTO "totals" VALUES('["timed", "sim-worker", "0.25"]',5,NULL);
INSERT INTO "totals" VALUES('["tokens", "researcher", "sim-worker", "input"]',349,NULL);
INSERT INTO "totals" VALUES('["tokens", "researcher", "sim-worker", "output"]',216,NULL);
INSERT INTO "totals" VALUES('["tokens", "supervisor", "sim-judge", "input"]',1595,NULL);
INSERT INTO "totals" VALUES('["tokens", "supervisor", "sim-judge", "output"]',59,NULL);
INSERT INTO "totals" VALUES('["tokens", "supervisor", "sim-supervisor", "input"]',599,NULL);
INSERT INTO "totals" VALUES('["tokens", "supervisor", "sim-supervisor", "output"]',60,NULL);
INSERT INTO "totals" VALUES('["tokens", "writer", "sim-worker", "input"]',663,NULL);
INSERT INTO "totals" VALUES('["tokens", "writer", "sim-worker", "output"]',324,NULL);
INSERT INTO "totals" VALUES('["attempts", "researcher"]',2,NULL);
INSERT INTO "totals" VALUES('["attempts", "writer"]',3,NULL);
INSERT INTO "totals" VALUES('["jobs", "cancelled", ""]',1,NULL);
INSERT INTO "totals" VALUES('["jobs", "succeeded", ""]',1,NULL);
INSERT INTO "totals" VALUES('["verdicts", "researcher", "accepted"]',1,NULL);
INSERT INTO "totals" VALUES('["verdicts", "researcher", "rejected"]',1,NULL);
INSERT INTO "totals" VALUES('["verdicts", "writer", "accepted"]',2,NULL);
INSERT INTO "totals" VALUES('["verdicts", "writer", "rejected"]',1,NULL);
CREATE INDEX calls_by_batch ON calls (batch, tenant) WHERE batch IS NOT NULL;
CREATE INDEX calls_by_job ON calls (job_id);
CREATE INDEX calls_by_time ON calls (held_at);
CREATE INDEX jobs_by_batch ON jobs (batch, tenant, number) WHERE batch IS NOT NULL;
CREATE INDEX jobs_by_deadline ON jobs (deadline_at) WHERE deadline_at IS NOT NULL;
CREATE INDEX jobs_by_finish ON jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_key ON jobs (idempotency_key, tenant) WHERE idempotency_key IS NOT NULL;
CREATE INDEX jobs_by_reason ON jobs (reason_code, number) WHERE reason_code IS NOT NULL;
CREATE INDEX jobs_by_plan ON jobs (plan_key, number) WHERE plan_key IS NOT NULL;
CREATE INDEX jobs_by_status ON jobs (status, number);
CREATE INDEX jobs_by_tenant ON jobs (tenant, number);
CREATE INDEX jobs_by_tenant_and_status ON jobs (tenant, status, number);
CREATE INDEX jobs_in_line ON jobs (lane, number) WHERE lane IS NOT NULL;
CREATE INDEX outbox_by_due_time ON outbox (due_at);
CREATE INDEX steps_by_state ON steps (state);
CREATE INDEX approvals_by_job ON approvals (job_id);
CREATE INDEX approvals_pending ON approvals (pending_since) WHERE pending_since IS NOT NULL;
CREATE INDEX marks_by_agent ON marks (agent, at);
CREATE INDEX calls_uncounted ON calls (uncounted) WHERE uncounted IS NOT NULL;
CREATE INDEX events_uncounted ON events (uncounted) WHERE uncounted IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',7);
COMMIT;

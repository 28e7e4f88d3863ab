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
INSERT INTO "api_keys" VALUES('00000000','2915b67b756e9ce00598f192dae2abd1542564de4d6520ac1670021bddd61535','acme',1,1.7982273516489877701e+09,NULL);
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
INSERT INTO "approvals" VALUES('1a2aeb40893cbab954209536b','1a2aeb408076e4bd29aed6470','consult:t1:0','approval 29df48f86863e470','t1','subtask','treasurer is to start on: Do your part. <<subtask t1>>','{"task": "Count the crates. [[job=waiting]]", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>", "inputs": {}}','["approve", "deny"]',1.79822736398599600793e+09,1.79822736398599600793e+09,NULL,NULL,NULL);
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
INSERT INTO "calls" VALUES('1a2aeb3fb65ba885520463da2','1a2aeb3fa19f25d0f8cd4ab2e',0,'4b88ee93964896733901e449','acme','default','guide','plan','supervisor','sim-supervisor',NULL,NULL,'confirmed',219,53,1078,1.79822736061196231842e+09,1.03449955500036594457e+00,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb40040dc69909de86bc9','1a2aeb3fa19f25d0f8cd4ab2e',0,'8b14e8ad8df3f00e37891dbd','acme','default','guide','attempt','researcher','sim-worker','t1',1,'confirmed',98,108,1325,1.79822736185537862779e+09,1.1636291000286291819e-02,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb40120e3cdb2c2071350','1a2aeb3fa19f25d0f8cd4ab2e',0,'a008a61b6f8ec693c33e94e2','acme','default','guide','verdict','supervisor','sim-judge','t1',1,'confirmed',275,16,848,1.79822736208028030394e+09,2.68432889997711754404e-02,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb4017b7d1181a365f3e4','1a2aeb3fa19f25d0f8cd4ab2e',0,'be6417ad8b58974f39a9de73','acme','default','guide','attempt','researcher','sim-worker','t1',2,'confirmed',251,108,1708,1.79822736217109203343e+09,9.10076299987849779427e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb401c019751595f469d6','1a2aeb3fa19f25d0f8cd4ab2e',0,'6b89a1fa2440e46eb52e9961','acme','default','guide','verdict','supervisor','sim-judge','t1',2,'confirmed',275,9,778,1.79822736223994517328e+09,9.30757000060111749917e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb4020904cc25fadd4286','1a2aeb3fa19f25d0f8cd4ab2e',0,'85d64566bb924587beef4a17','acme','default','guide','attempt','writer','sim-worker','t2',1,'confirmed',216,108,1620,1.79822736231314229959e+09,5.9435599996504606679e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb4025f107aac91bf8d4a','1a2aeb3fa19f25d0f8cd4ab2e',0,'8a1a37b80afacc52762298ee','acme','default','guide','verdict','supervisor','sim-judge','t2',1,'confirmed',394,16,1145,1.79822736239908051491e+09,1.05359600001975195482e-02,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb402a9af8d4d7854a17f','1a2aeb3fa19f25d0f8cd4ab2e',0,'0541a1da3acb220fdac7862a','acme','default','guide','attempt','writer','sim-worker','t2',2,'confirmed',368,108,2000,1.79822736247285509111e+09,9.00338999963423702865e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb402f8b3df73142608ef','1a2aeb3fa19f25d0f8cd4ab2e',0,'418a778428f12a162f62dd42','acme','default','guide','verdict','supervisor','sim-judge','t2',2,'confirmed',394,9,1075,1.7982273625520219803e+09,2.20277910002550925128e-02,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb4038907f583885366a4','1a2aeb3fa19f25d0f8cd4ab2e',0,'9173d822ea829e164e61e2ea','acme','default','guide','synthesis','supervisor','sim-supervisor',NULL,NULL,'confirmed',380,7,1020,1.7982273626960661411e+09,4.84920000053534749895e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb4068c9663414340ab89','1a2aeb405826c7db67fe28aee',0,'a7a974db209fa03ac61277ff','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'confirmed',79,108,1278,1.79822736346793556213e+09,1.09902109998074593022e-02,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb406efe31276be1fbfcc','1a2aeb405826c7db67fe28aee',0,'2d2132c926840eaff0a322ba','acme','default',NULL,'verdict','supervisor','sim-judge','t1',1,'confirmed',257,9,733,1.79822736356687760354e+09,8.88117100021190708503e-03,NULL,NULL);
INSERT INTO "calls" VALUES('1a2aeb4094faad65e3edf85df','1a2aeb408ee0698e6845a0a2b',0,'fb1d0f52f3b0eda478fedade','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'confirmed',79,108,1278,1.79822736417489504809e+09,4.86591200024122372269e-03,NULL,1);
INSERT INTO "calls" VALUES('1a2aeb40a021e01136e0b154d','1a2aeb4098bf983fc421f569d',0,'53a0fe825d74ce5a513f0c56','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'confirmed',78,108,1275,1.79822736435382103921e+09,1.20172540000567096285e-02,NULL,1);
INSERT INTO "calls" VALUES('1a2aeb40adbdfa763394c6fb2','1a2aeb40a34ef9534b2bc47a6',0,'2d60f9ee1563e2bcbe9f3b41','acme','default',NULL,'attempt','writer','sim-worker','t1',1,'open',451,1000,11128,1.79822736457000184051e+09,NULL,NULL,1);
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
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',1,1.7982273602730007171e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',2,1.79822736044399142264e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',3,1.79822736172199702268e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "researcher", "instruction": "Do part 1. <<subtask t1>>", "depends_on": []}, {"id": "t2", "agent": "writer", "instruction": "Do part 2. <<subtask t2>>", "depends_on": ["t1"]}]}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',4,1.79822736187999248505e+09,'attempt','t1','{"attempt": 1, "agent": "researcher", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=1 ok=0>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',5,1.7982273621230006218e+09,'verdict','t1','{"attempt": 1, "accepted": false, "score": 3.0, "feedback": "Say where each number comes from."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',6,1.79822736219900107383e+09,'attempt','t1','{"attempt": 2, "agent": "researcher", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',7,1.79822736226598930359e+09,'verdict','t1','{"attempt": 2, "accepted": true, "score": 9.0, "feedback": "Good."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',8,1.79822736237598657603e+09,'attempt','t2','{"attempt": 1, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t2 try=1 ok=0>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',9,1.79822736242901372915e+09,'verdict','t2','{"attempt": 1, "accepted": false, "score": 3.0, "feedback": "Say where each number comes from."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',10,1.79822736251398611071e+09,'attempt','t2','{"attempt": 2, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t2 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',11,1.79822736259501576427e+09,'verdict','t2','{"attempt": 2, "accepted": true, "score": 9.0, "feedback": "Good."}',NULL);
INSERT INTO "events" VALUES('1a2aeb3fa19f25d0f8cd4ab2e',12,1.79822736306401348115e+09,'status',NULL,'{"status": "succeeded"}',NULL);
INSERT INTO "events" VALUES('1a2aeb405826c7db67fe28aee',1,1.79822736320201301577e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2aeb405826c7db67fe28aee',2,1.79822736340000033381e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2aeb405826c7db67fe28aee',3,1.79822736343600893022e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}, {"id": "t2", "agent": "writer", "instruction": "Do your part. <<subtask t2>>", "depends_on": ["t1"]}]}',NULL);
INSERT INTO "events" VALUES('1a2aeb405826c7db67fe28aee',4,1.79822736352701640131e+09,'attempt','t1','{"attempt": 1, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}',NULL);
INSERT INTO "events" VALUES('1a2aeb405826c7db67fe28aee',5,1.79822736359400463107e+09,'verdict','t1','{"attempt": 1, "accepted": true, "score": 9.0, "feedback": "Good."}',NULL);
INSERT INTO "events" VALUES('1a2aeb405826c7db67fe28aee',6,1.79822736363999104497e+09,'status',NULL,'{"status": "cancelled"}',NULL);
INSERT INTO "events" VALUES('1a2aeb408076e4bd29aed6470',1,1.7982273638469905853e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2aeb408076e4bd29aed6470',2,1.79822736391498446467e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2aeb408076e4bd29aed6470',3,1.79822736394898152357e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2aeb408076e4bd29aed6470',4,1.79822736398599600793e+09,'approval','t1','{"id": "1a2aeb40893cbab954209536b", "kind": "subtask", "summary": "treasurer is to start on: Do your part. <<subtask t1>>"}',NULL);
INSERT INTO "events" VALUES('1a2aeb408076e4bd29aed6470',5,1.79822736398599600793e+09,'status',NULL,'{"status": "waiting", "reason": {"code": "approval_needed", "message": "A person must decide. `shiftboss approvals` lists what waits."}}',NULL);
INSERT INTO "events" VALUES('1a2aeb408ee0698e6845a0a2b',1,1.79822736407800912858e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2aeb408ee0698e6845a0a2b',2,1.79822736413501954077e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2aeb408ee0698e6845a0a2b',3,1.79822736415799260142e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2aeb408ee0698e6845a0a2b',4,1.79822736421500301365e+09,'attempt','t1','{"attempt": 1, "agent": "writer", "model": "sim-worker", "version": "06061b87", "output": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level."}','["attempts", "writer"]');
INSERT INTO "events" VALUES('1a2aeb4098bf983fc421f569d',1,1.798227364234998703e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2aeb4098bf983fc421f569d',2,1.79822736428698015209e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2aeb4098bf983fc421f569d',3,1.79822736432298874859e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2aeb40a34ef9534b2bc47a6',1,1.79822736440401816362e+09,'status',NULL,'{"status": "queued"}',NULL);
INSERT INTO "events" VALUES('1a2aeb40a34ef9534b2bc47a6',2,1.79822736449200820925e+09,'status',NULL,'{"status": "running"}',NULL);
INSERT INTO "events" VALUES('1a2aeb40a34ef9534b2bc47a6',3,1.79822736453099393848e+09,'plan',NULL,'{"subtasks": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>", "depends_on": []}]}',NULL);
INSERT INTO "events" VALUES('1a2aeb40b00ecf62932dc507d',1,1.7982273646080002785e+09,'status',NULL,'{"status": "queued"}',NULL);
CREATE TABLE fleet (
	id TEXT NOT NULL, 
	epoch BIGINT NOT NULL, 
	rebuilding_until DOUBLE NOT NULL, 
	revision BIGINT NOT NULL, 
	controls JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "fleet" VALUES('ae601a7110bf',1,0.0,1,'{"eased_at": 1, "paused": [], "caps": {"day:fleet": 50000000}, "breakers": {}, "overruns": {}}');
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
INSERT INTO "jobs" VALUES(1,'1a2aeb3fa19f25d0f8cd4ab2e','acme','default','guide','first',1,'{"task": "D\u00e9cris le caf\u00e9 \u2615. [[job=succeeded fan=2 shape=chain reject=1]]", "context": {"rows": [1, 2.5, null]}, "output_schema": {"type": "object", "properties": {"text": {"type": "string"}}}, "metadata": {"row": 17}, "idempotency_key": "first"}','{}',NULL,NULL,'succeeded',NULL,NULL,NULL,1,0,NULL,0,'{"text": "FINAL succeeded"}','{"text": "FINAL succeeded"}',NULL,NULL,NULL,'3499c084dc48',0,'{}',12,1.7982273602730007171e+09,NULL,1.79822736306401348115e+09);
INSERT INTO "jobs" VALUES(2,'1a2aeb405826c7db67fe28aee','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=cancelled]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}, {"id": "t2", "agent": "writer", "instruction": "Do your part. <<subtask t2>>", "depends_on": ["t1"]}]}','{}',NULL,NULL,'cancelled',NULL,NULL,NULL,0,1,NULL,0,'<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.

Missing from this answer:
- t2 (Do your part. <<subtask t2>>): The job ended before it was done.',NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',6,1.79822736320201301577e+09,NULL,1.79822736363999104497e+09);
INSERT INTO "jobs" VALUES(3,'1a2aeb408076e4bd29aed6470','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=waiting]]", "plan": [{"id": "t1", "agent": "treasurer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'waiting',NULL,'approval_needed','A person must decide. `shiftboss approvals` lists what waits.',0,1,NULL,1,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',5,1.7982273638469905853e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(4,'1a2aeb408ee0698e6845a0a2b','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=unclaimed]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'running',NULL,NULL,NULL,0,1,NULL,0,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',4,1.79822736407800912858e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(5,'1a2aeb4098bf983fc421f569d','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=saved]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'running',NULL,NULL,NULL,0,1,NULL,0,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',3,1.798227364234998703e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(6,'1a2aeb40a34ef9534b2bc47a6','acme','default',NULL,NULL,1,'{"task": "Count the crates. [[job=in_flight]]", "plan": [{"id": "t1", "agent": "writer", "instruction": "Do your part. <<subtask t1>>"}]}','{}',NULL,NULL,'running',NULL,NULL,NULL,0,1,NULL,0,NULL,NULL,NULL,NULL,NULL,'3499c084dc48',0,'{}',3,1.79822736440401816362e+09,NULL,NULL);
INSERT INTO "jobs" VALUES(7,'1a2aeb40b00ecf62932dc507d','acme','default','guide','second',1,'{"task": "Wait your turn. [[job=queued fan=1]]", "idempotency_key": "second"}','{}',NULL,NULL,'queued','acme/1/default/guide',NULL,NULL,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,'{}',1,1.7982273646080002785e+09,NULL,NULL);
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
INSERT INTO "marks" VALUES(1,'researcher','06061b87',1,0,1325,1.1636291000286291819e-02,1.7982273621230006218e+09);
INSERT INTO "marks" VALUES(2,'researcher','06061b87',0,1,1708,9.10076299987849779427e-03,1.79822736226598930359e+09);
INSERT INTO "marks" VALUES(3,'writer','06061b87',1,0,1620,5.9435599996504606679e-03,1.79822736242901372915e+09);
INSERT INTO "marks" VALUES(4,'writer','06061b87',0,1,2000,9.00338999963423702865e-03,1.79822736259501576427e+09);
INSERT INTO "marks" VALUES(5,'writer','06061b87',1,1,1278,1.09902109998074593022e-02,1.79822736359400463107e+09);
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
INSERT INTO "steps" VALUES('1a2aeb405826c7db67fe28aee','attempt:t2:1','attempt','t2',1,'agent.writer',1,'{}','{}','stopped',1.79822736359400463107e+09,NULL,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2aeb408076e4bd29aed6470','consult:t1:0','consult','t1',0,'supervisor',1,'{}','{}','parked',1.17982273639859962461e+10,NULL,'approval','A person must decide. `shiftboss approvals` lists what waits.',NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2aeb408ee0698e6845a0a2b','validate:t1:1','validate','t1',1,'supervisor',1,'{"candidates": [{"output": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.", "number": null, "objection": null, "gist": "19f303fd988f4a3b", "evidence": [], "files": [], "unsure": false, "version": "06061b87", "micro_usd": 1278, "seconds": 0.004865912000241224}]}','{}','ready',1.79822736421500301365e+09,NULL,NULL,NULL,NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2aeb4098bf983fc421f569d','attempt:t1:1','attempt','t1',1,'agent.writer',1,'{}','{"output": {"text": "<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.", "cut_off": false, "model": "sim-worker", "tool_calls": [], "seconds": 0.01201725400005671, "micro_usd": 1275}}','running',1.79822737434201908104e+09,'53a0fe825d74ce5a513f0c56',NULL,NULL,NULL,0,0,0,0);
INSERT INTO "steps" VALUES('1a2aeb40a34ef9534b2bc47a6','attempt:t1:1','attempt','t1',1,'agent.writer',1,'{}','{}','running',1.79822737455799055092e+09,'2d60f9ee1563e2bcbe9f3b41',NULL,NULL,NULL,0,0,0,0);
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
INSERT INTO "subtasks" VALUES('1a2aeb3fa19f25d0f8cd4ab2e','t1',1,0,'researcher','researcher','Do part 1. <<subtask t1>>','[]','accepted',2,9.0,'<<result t1 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.',432,'Good.',1,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2aeb3fa19f25d0f8cd4ab2e','t2',1,1,'writer','writer','Do part 2. <<subtask t2>>','["t1"]','accepted',2,9.0,'<<result t2 try=2 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.',432,'Good.',1,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2aeb405826c7db67fe28aee','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','accepted',1,9.0,'<<result t1 try=1 ok=1>> Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level. Sales grew through the spring and then held level.',432,'Good.',0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2aeb405826c7db67fe28aee','t2',1,1,'writer','writer','Do your part. <<subtask t2>>','["t1"]','running',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2aeb408076e4bd29aed6470','t1',1,0,'treasurer','treasurer','Do your part. <<subtask t1>>','[]','waiting',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2aeb408ee0698e6845a0a2b','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','validating',1,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2aeb4098bf983fc421f569d','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','running',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "subtasks" VALUES('1a2aeb40a34ef9534b2bc47a6','t1',1,0,'writer','writer','Do your part. <<subtask t1>>','[]','running',0,NULL,NULL,0,NULL,0,0,0,0,NULL,NULL,NULL);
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
INSERT INTO "totals" VALUES('["microseconds", "sim-judge"]',77593,NULL);
INSERT INTO "totals" VALUES('["microseconds", "sim-supervisor"]',1039348,NULL);
INSERT INTO "totals" VALUES('["microseconds", "sim-worker"]',46672,NULL);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798156800.0", "agent:researcher"]',3033,1798243200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798156800.0", "agent:supervisor"]',6677,1798243200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798156800.0", "agent:writer"]',4898,1798243200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798156800.0", "fleet"]',14608,1798243200.0);
INSERT INTO "totals" VALUES('["period_spent", "day", "1798156800.0", "tenant:acme"]',14608,1798243200.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798225200.0", "agent:researcher"]',3033,1798228800.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798225200.0", "agent:supervisor"]',6677,1798228800.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798225200.0", "agent:writer"]',4898,1798228800.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798225200.0", "fleet"]',14608,1798228800.0);
INSERT INTO "totals" VALUES('["period_spent", "hour", "1798225200.0", "tenant:acme"]',14608,1798228800.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "agent:researcher"]',3033,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "agent:supervisor"]',6677,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "agent:writer"]',4898,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "fleet"]',14608,1798761600.0);
INSERT INTO "totals" VALUES('["period_spent", "month", "1796083200.0", "tenant:acme"]',14608,1798761600.0);
INSERT INTO "totals" VALUES('["timed", "sim-judge", "0.25"]',5,NULL);
INSERT INTO "totals" VALUES('["timed", "sim-supervisor", "0.25"]',1,NULL);
INSERT INTO "totals" VALUES('["timed", "sim-supervisor", "2.5"]',1,NULL);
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
CREATE INDEX calls_by_state ON calls (state);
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

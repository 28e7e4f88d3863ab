-- verify.lua: drop a ledger that another Redis process wrote. It came from a snapshot or a
-- replica, so it may lack recent spending. Every new connection runs this first.
-- ARGV[1]  the run_id of this Redis process. Some hosts forbid INFO inside a script.
-- Replies  1 when dropped | 0
local built_in = redis.call("HGET", ledger, "run_id")
if built_in and built_in ~= ARGV[1] then return redis.call("DEL", ledger) end
return 0

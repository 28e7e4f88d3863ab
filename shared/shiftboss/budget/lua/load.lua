-- load.lua: replace the whole ledger with one that was worked out from SQL.
-- ARGV[1]  its epoch
-- ARGV[2]  JSON {field: value as JSON text}
-- ARGV[3]  the run_id of this Redis process
-- Replies  1 | 0 when the ledger is of this epoch or a later one, and so is kept
-- Repeat   replies 0
local epoch, fields = tonumber(ARGV[1]), cjson.decode(ARGV[2])

if (read("epoch") or -1) >= epoch then return 0 end
redis.call("DEL", ledger)
for field, value in pairs(fields) do
  redis.call("HSET", ledger, field, value)
end
redis.call("HSET", ledger, "run_id", ARGV[3], "epoch", ARGV[1])
return 1

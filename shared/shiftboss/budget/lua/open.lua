-- open.lua: open a batch's account at what SQL says it has spent. A batch has no period after
-- which it can be forgotten, so only those in use are kept here.
-- ARGV[1]  the epoch that was current before SQL was read
-- ARGV[2]  the scope
-- ARGV[3]  the account
-- Repeat   changes nothing; nor does a call from another epoch
if read("epoch") == tonumber(ARGV[1]) then
  redis.call("HSETNX", ledger, "account:" .. ARGV[2], ARGV[3])
end

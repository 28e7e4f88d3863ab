-- forget.lua: drop accounts that are no longer needed, unless they have moved since they were read.
-- ARGV[1]  JSON {scope: what it had spent}
-- Repeat   changes nothing
for scope, spent in pairs(cjson.decode(ARGV[1])) do
  local account = read("account:" .. scope)
  if account and account[HELD + 1] == 0 and account[SPENT + 1] == spent[2] then
    redis.call("HDEL", ledger, "account:" .. scope, "reserves:" .. scope)
  end
end

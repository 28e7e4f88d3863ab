-- settle.lua: replace a hold with what the call cost, in the scopes where it was taken.
-- ARGV[1]  the call's id
-- ARGV[2]  JSON amount; [0, 0] frees the hold
-- ARGV[3]  "lost" to charge the hold as it stands and remember it, so that a later settle
--          can put the true cost in its place; otherwise ""
-- ARGV[4…] the scopes to report on
-- Replies  JSON {scope: [spent before, spent after]}
-- Repeat   changes nothing, and replies {}
local field, cost, lost = "hold:" .. ARGV[1], cjson.decode(ARGV[2]), ARGV[3] == "lost"

local hold = read(field)
if not hold or (lost and hold.lost) then return "{}" end

local accounts, watched, moved = read_accounts(hold.scopes), {}, {}
for i = 4, #ARGV do watched[ARGV[i]] = true end
for i, scope in ipairs(hold.scopes) do
  local account = accounts[i]
  if account then
    local before = watched[scope] and amount_in(account, SPENT)
    add(account, hold.lost and SPENT or HELD, hold.amount, -1)
    add(account, SPENT, lost and hold.amount or cost, 1)
    if before then moved[scope] = {before, amount_in(account, SPENT)} end
  end
end
write_accounts(hold.scopes, accounts)

if lost then
  hold.lost = true
  write(field, hold)
else
  redis.call("HDEL", ledger, field)
end
return cjson.encode(moved)

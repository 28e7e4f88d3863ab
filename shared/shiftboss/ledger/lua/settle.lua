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
    local before = account.spent
    local column = hold.lost and "spent" or "held"
    account[column] = minus(account[column], hold.amount)
    account.spent = plus(account.spent, lost and hold.amount or cost)
    if watched[scope] then moved[scope] = {before, account.spent} end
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

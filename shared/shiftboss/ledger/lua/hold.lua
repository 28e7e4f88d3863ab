-- hold.lua: set a call's worst case aside in all of its scopes, or in none.
-- ARGV[1]  the call's id, new for every request sent to a provider
-- ARGV[2]  JSON {amount, scopes, lease, at}. The first scope is the job's.
-- ARGV[3]  JSON {scope: amount}: the most that spent + held may come to in each capped scope
-- ARGV[4]  JSON {subtask, amount, defer_to}, or null: what this subtask will need after the call,
--          and the subtasks whose such needs count as held in the job's scope
-- Replies  JSON {epoch} when held | {spent: {scope: amount}} when refused | {} with no ledger
--          | {unopened: scope, epoch} when a batch's account must first be opened from SQL
-- Repeat   an id that is still held gets {epoch} again; totals do not move
local field, hold = "hold:" .. ARGV[1], cjson.decode(ARGV[2])
local ceilings, aside = cjson.decode(ARGV[3]), cjson.decode(ARGV[4])

local epoch = read("epoch")
if not epoch then return "{}" end
if read(field) then return cjson.encode({epoch = epoch}) end

local accounts, spent, fits = read_accounts(hold.scopes), {}, true
for i, scope in ipairs(hold.scopes) do
  local account = accounts[i]
  if not account and string.sub(scope, 1, 6) == "batch:" then
    return cjson.encode({unopened = scope, epoch = epoch})
  end
  account = account or {spent = {0, 0}, held = {0, 0}}
  local total = plus(plus(account.spent, account.held), hold.amount)
  if i == 1 and aside ~= cjson.null then
    account.asides = account.asides or {}
    for _, subtask in ipairs(aside.defer_to) do
      total = plus(total, account.asides[subtask] or {0, 0})
    end
  end
  local ceiling = ceilings[scope]
  if ceiling and (total[1] > ceiling[1] or total[2] > ceiling[2]) then fits = false end
  accounts[i], spent[scope] = account, account.spent
end

if not fits then
  -- A subtask that waits gives up its aside, or two of them could wait for each other.
  if aside ~= cjson.null and accounts[1].asides[aside.subtask] then
    accounts[1].asides[aside.subtask] = nil
    write("account:" .. hold.scopes[1], accounts[1])
  end
  return cjson.encode({spent = spent})
end

if aside ~= cjson.null then accounts[1].asides[aside.subtask] = aside.amount end
for _, account in ipairs(accounts) do account.held = plus(account.held, hold.amount) end
write_accounts(hold.scopes, accounts)
redis.call("HSET", ledger, field, ARGV[2])
return cjson.encode({epoch = epoch})

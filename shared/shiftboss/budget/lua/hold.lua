-- hold.lua: hold a call's worst case in all of its scopes, or in none.
-- ARGV[1]  the call's id, new for every request sent to a provider
-- ARGV[2]  JSON {amount, scopes, lease, at}. The first scope is the job's.
-- ARGV[3]  JSON {scope: amount}: the most that spent + held may come to in each capped scope
-- ARGV[4]  JSON {subtask, amount, defer_to}, or null: what this subtask will need after the call,
--          and the subtasks whose such needs count as held in the job's scope (null: all others)
-- Replies  JSON {epoch} when held | {spent: {scope: amount}} when refused | {} with no ledger
--          | {unopened: scope, epoch} when a batch's account must first be opened from SQL
-- Repeat   an id that is still held gets {epoch} again; totals do not move
local field, hold = "hold:" .. ARGV[1], cjson.decode(ARGV[2])
local ceilings, reserve = cjson.decode(ARGV[3]), cjson.decode(ARGV[4])

local function add_reserves(total, reserves)
  if reserve.defer_to == cjson.null then
    for subtask, amount in pairs(reserves) do
      if subtask ~= reserve.subtask then add(total, 1, amount, 1) end
    end
  else
    for _, subtask in ipairs(reserve.defer_to) do add(total, 1, reserves[subtask] or {0, 0}, 1) end
  end
end

local epoch = read("epoch")
if not epoch then return "{}" end
if read(field) then return cjson.encode({epoch = epoch}) end

local reserves_field = "reserves:" .. hold.scopes[1]
local reserves = reserve ~= cjson.null and (read(reserves_field) or {})
local accounts, fits = read_accounts(hold.scopes), true
for i, scope in ipairs(hold.scopes) do
  if not accounts[i] and string.sub(scope, 1, 6) == "batch:" then
    return cjson.encode({unopened = scope, epoch = epoch})
  end
  accounts[i] = accounts[i] or {0, 0, 0, 0}
  add(accounts[i], HELD, hold.amount, 1)
  local ceiling = ceilings[scope]
  if ceiling then
    local total = amount_in(accounts[i], SPENT)
    add(total, 1, amount_in(accounts[i], HELD), 1)
    if i == 1 and reserves then add_reserves(total, reserves) end
    fits = fits and total[1] <= ceiling[1] and total[2] <= ceiling[2]
  end
end

-- A subtask that waits gives up its reserve, or two of them could wait for each other. One that
-- deferred to all does not wait yet: it tries again at once, with a list.
if reserves and (fits or (reserves[reserve.subtask] and reserve.defer_to ~= cjson.null)) then
  reserves[reserve.subtask] = fits and reserve.amount or nil
  write(reserves_field, reserves)
end

if not fits then
  local spent = {}
  for i, scope in ipairs(hold.scopes) do spent[scope] = amount_in(accounts[i], SPENT) end
  return cjson.encode({spent = spent})
end
write_accounts(hold.scopes, accounts)
redis.call("HSET", ledger, field, ARGV[2])
return cjson.encode({epoch = epoch})

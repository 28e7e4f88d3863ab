-- common.lua: goes before every other script.
-- KEYS[1]  ledger:<fleet id>  One hash, so that it is there whole or not at all. Its fields:
--   epoch            the epoch in SQL when it was built
--   run_id           the Redis process that it was built in
--   account:<scope>  JSON: the amount spent and the amount held, as one list of four
--   reserves:<scope> JSON {subtask: amount}, for a job
--   hold:<call id>   JSON {amount, scopes, lease, at, lost}
-- An amount is [micro-dollars, tokens], both whole numbers.
local ledger = KEYS[1]

local SPENT, HELD = 1, 3 -- where each begins in an account

local function amount_in(account, column) return {account[column], account[column + 1]} end

local function add(account, column, amount, sign)
  account[column] = account[column] + sign * amount[1]
  account[column + 1] = account[column + 1] + sign * amount[2]
end

local function read(field)
  local stored = redis.call("HGET", ledger, field)
  return stored and cjson.decode(stored)
end

local function write(field, value)
  redis.call("HSET", ledger, field, cjson.encode(value))
end

-- The accounts of these scopes, with false for each that has none; and how to write them back.
local function read_accounts(scopes)
  local fields = {}
  for i, scope in ipairs(scopes) do fields[i] = "account:" .. scope end
  local accounts = redis.call("HMGET", ledger, unpack(fields))
  for i, stored in ipairs(accounts) do accounts[i] = stored and cjson.decode(stored) end
  return accounts
end

local function write_accounts(scopes, accounts)
  local flat = {}
  for i, account in ipairs(accounts) do
    if account then
      flat[#flat + 1] = "account:" .. scopes[i]
      flat[#flat + 1] = cjson.encode(account)
    end
  end
  if #flat > 0 then redis.call("HSET", ledger, unpack(flat)) end
end

-- permits.lua: keep a model's calls in flight under the limit that was learnt from its refusals.
-- KEYS[1]  permits:<fleet id>:<model>  hash: "limit", "last_cut", and a field for the lease of each call
-- ARGV[1]  what to do, which is one of the functions below; the rest are its arguments
local key, SLOW_GROWTH, FAST_GROWTH, SMALL_CUT, KEEP_SECONDS = KEYS[1], 1 / 20, 1 / 2, 0.7, 600
local limit = tonumber(redis.call("HGET", key, "limit"))
local operations = {}

-- Replies with the calls in flight, this one included; 0 if it must wait; -1 if there is no limit.
function operations.take(lease)
  if not limit then return -1 end
  local in_flight = redis.call("HLEN", key) - 1
  if in_flight > limit then return 0 end
  redis.call("HSET", key, lease, 1)
  return in_flight
end

-- A call that was answered proves that as many as were in flight with it are allowed. So errors
-- that strike at random do not wear the limit down. It grows only while it is in the way:
-- slowly near the last cut, and fast once it is two past it, since that refusal is then out of date.
function operations.give_back(lease, proven)
  redis.call("HDEL", key, lease)
  proven = tonumber(proven)
  if limit and proven > 0 and proven >= math.floor(limit) then
    local is_past = limit >= redis.call("HGET", key, "last_cut") + 2
    redis.call("HSET", key, "limit", math.max(limit, proven) + (is_past and FAST_GROWTH or SLOW_GROWTH))
  end
  return 1
end

-- Replies 0, and changes nothing, if the cut is a deep one that nobody has confirmed.
function operations.cut(to, confirmed)
  to = tonumber(to)
  if confirmed ~= "1" and not (limit and to >= SMALL_CUT * math.floor(limit)) then return 0 end
  to = math.max(1, math.min(math.floor(limit or to), to))
  redis.call("HSET", key, "limit", to, "last_cut", to)
  redis.call("EXPIRE", key, KEEP_SECONDS)
  return 1
end

return operations[ARGV[1]](ARGV[2], ARGV[3])

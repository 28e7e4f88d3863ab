-- pace.lua: let a call go now, or give it a place in line, so that a model's calls are evenly spread.
-- KEYS[1]  pace:<fleet id>:<model>  hash: for each limit, when it is free and when its line ends
-- ARGV[1]  JSON [seconds]: how much of each limit the call uses up
-- ARGV[2]  seconds by which calls may run ahead of the even pace
-- ARGV[3]  "1" if the call has already waited for its place
-- ARGV[4]  the longest wait for which a place is given
-- Replies  the seconds to wait, as text; 0 means go, and the call is counted
local uses, slack, has_place = cjson.decode(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == "1"
local clock = redis.call("TIME")
local now = clock[1] + clock[2] / 1000000

local function time_of(field) return tonumber(redis.call("HGET", KEYS[1], field)) or 0 end
local function set_time(field, time) redis.call("HSET", KEYS[1], field, string.format("%.6f", time)) end

local free_at, place = now, now
for i = 1, #uses do
  free_at = math.max(free_at, time_of("free:" .. i) - slack)
  place = math.max(place, time_of("line:" .. i))
end

local go = free_at <= now and (has_place or place <= now)
place = math.max(place, free_at)
for i, seconds in ipairs(uses) do
  if go then
    set_time("free:" .. i, math.max(time_of("free:" .. i), now) + seconds)
  elseif place - now <= tonumber(ARGV[4]) then
    set_time("line:" .. i, place + seconds)
  end
end
return go and "0" or tostring(math.max(place - now, 0.001))

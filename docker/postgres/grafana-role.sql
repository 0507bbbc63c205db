-- Whoever can see a dashboard can send SQL through it, so Grafana's role only reads.
-- dc-engine makes the fleet's tables itself.
CREATE ROLE grafana LOGIN PASSWORD 'grafana' IN ROLE pg_read_all_data;

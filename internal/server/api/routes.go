package api

import (
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/secrets"
	"strings"
)

// The prefixes of Baton's own routes, and of GitHub's for one repository.
const (
	v1     = "/api/baton/v1"
	v1Repo = v1 + "/repos/{owner}/{repo}"
	v3Repo = "/api/v3/repos/{owner}/{repo}"
)

// Route is one that takes a person's token.
type Route struct {
	Pattern string
	Role    access.Role
	// Action is its name in the audit log, if it changes anything.
	Action string
	handle func(*call) error
}

// Routes lists them all.
func Routes() []Route {
	const (
		read, write, admin = access.Read, access.Write, access.Admin

		actions  = v3Repo + "/actions"
		workflow = actions + "/workflows/{workflow}"
		run      = actions + "/runs/{run}"
		attempt  = run + "/attempts/{attempt}"
	)
	routes := []Route{
		{"GET " + v3Repo, read, "", (*call).getRepositoryShape},
		{"POST " + v3Repo + "/dispatches", write, "repository.dispatch", (*call).announce},
		{"GET " + v3Repo + "/contents/{path...}", read, "", (*call).getWorkflowFile},
		{"GET " + v3Repo + "/check-runs/{job}/annotations", read, "", (*call).listAnnotations},
		{"GET /api/v3/{$}", read, "", (*call).getMeta},
		{"GET /api/v3/meta", read, "", (*call).getMeta},
		{"GET /api/v3/user", read, "", (*call).getUser},
		{"POST /api/graphql", read, "", (*call).queryGraph},
		{"GET " + actions + "/workflows", read, "", (*call).listWorkflows},
		{"GET " + workflow, read, "", (*call).getWorkflow},
		{"PUT " + workflow + "/disable", write, "workflow.disable", setDisabled(true)},
		{"PUT " + workflow + "/enable", write, "workflow.enable", setDisabled(false)},
		{"POST " + workflow + "/dispatches", write, "workflow.dispatch", (*call).dispatch},
		{"GET " + workflow + "/runs", read, "", (*call).listRunShapes},

		{"GET " + actions + "/runs", read, "", (*call).listRunShapes},
		{"GET " + run, read, "", (*call).getRunShape},
		{"GET " + attempt, read, "", (*call).getRunShape},
		{"DELETE " + run, admin, "run.delete", (*call).deleteRun},
		{"POST " + run + "/approve", write, "run.approve", (*call).approve},
		{"POST " + run + "/cancel", write, "run.cancel", cancel(false)},
		{"POST " + run + "/force-cancel", write, "run.force-cancel", cancel(true)},
		{"POST " + run + "/rerun", write, "run.rerun", (*call).rerunAll},
		{"POST " + run + "/rerun-failed-jobs", write, "run.rerun-failed", (*call).rerunFailed},
		{"GET " + run + "/pending_deployments", read, "", (*call).listPending},
		{"POST " + run + "/pending_deployments", write, "run.review", (*call).review},
		{"GET " + run + "/jobs", read, "", (*call).listJobs},
		{"GET " + attempt + "/jobs", read, "", (*call).listJobs},
		{"GET " + run + "/logs", read, "", (*call).redirectToRunLogs},
		{"GET " + attempt + "/logs", read, "", (*call).redirectToRunLogs},
		{"GET " + actions + "/jobs/{job}", read, "", (*call).getJobShape},
		{"GET " + actions + "/jobs/{job}/logs", read, "", (*call).redirectToJobLog},
		{"POST " + actions + "/jobs/{job}/rerun", write, "job.rerun", (*call).rerunJob},

		{"GET " + actions + "/artifacts", read, "", (*call).listArtifacts},
		{"GET " + run + "/artifacts", read, "", (*call).listArtifacts},
		{"GET " + actions + "/artifacts/{artifact}", read, "", (*call).getArtifact},
		{"GET " + actions + "/artifacts/{artifact}/zip", read, "", (*call).redirectToArtifact},
		{"DELETE " + actions + "/artifacts/{artifact}", write, "artifact.delete", (*call).deleteArtifact},
		{"GET " + actions + "/caches", read, "", (*call).listCaches},
		{"GET " + actions + "/cache/usage", read, "", (*call).cacheUsage},
		{"DELETE " + actions + "/caches", write, "cache.delete", (*call).deleteCachesByKey},
		{"DELETE " + actions + "/caches/{cache}", write, "cache.delete", (*call).deleteCache},

		{"GET /metrics", read, "", (*call).scrape},
		{"GET " + v1 + "/whoami", read, "", (*call).whoami},
		{"GET " + v1 + "/runs", read, "", (*call).listRuns},
		{"GET " + v1 + "/runs/{run}", read, "", (*call).viewRun},
		{"GET " + v1 + "/jobs/{job}", read, "", (*call).viewJob},
		{"GET " + v1 + "/jobs/{job}/log", read, "", (*call).readLog},
		{"GET " + v1 + "/queue", read, "", (*call).listQueue},
		{"GET " + v1 + "/runners", read, "", (*call).listRunners},
		{"POST " + v1 + "/runners/{runner}/drain", admin, "runner.drain", (*call).drainRunner},
		{"POST " + v1 + "/runners/{runner}/resume", admin, "runner.resume", (*call).resumeRunner},
		{"DELETE " + v1 + "/runners/{runner}", admin, "runner.remove", (*call).removeRunner},

		{"GET " + v1 + "/repos", read, "", (*call).listRepositories},
		{"POST " + v1 + "/repos", admin, "repository.add", (*call).addRepository},
		{"GET " + v1Repo, read, "", (*call).getRepository},
		{"PATCH " + v1Repo, admin, "repository.set", (*call).setRepository},
		{"DELETE " + v1Repo, admin, "repository.remove", (*call).removeRepository},
		{"POST " + v1Repo + "/sync", write, "repository.sync", (*call).syncRepository},
		{"GET " + v1Repo + "/deliveries", read, "", (*call).listDeliveries},
		{"GET " + v1 + "/forges", admin, "", (*call).listForges},
		{"PUT " + v1 + "/forges/{forge}", admin, "forge.set", (*call).setForge},
		{"DELETE " + v1 + "/forges/{forge}", admin, "forge.remove", (*call).removeForge},
		{"POST " + v1 + "/forges/{forge}/app", admin, "forge.create-app", (*call).beginApp},
		{"GET " + v1 + "/signing-keys", admin, "", (*call).listSigningKeys},
		{"POST " + v1 + "/signing-keys/replace", admin, "signing-keys.replace", (*call).replaceSigningKeys},
		{"GET " + v1Repo + "/flaky", read, "", (*call).listFlaky},
		{"GET " + v1Repo + "/environments", read, "", (*call).listEnvironments},
		{"PUT " + v1Repo + "/environments/{environment}", admin, "environment.set", (*call).setEnvironment},
		{"DELETE " + v1Repo + "/environments/{environment}", admin, "environment.remove", (*call).removeEnvironment},
		{"GET " + v1 + "/tokens", admin, "", (*call).listTokens},
		{"POST " + v1 + "/tokens", admin, "token.create", (*call).createToken},
		{"DELETE " + v1 + "/tokens/{token}", admin, "token.revoke", (*call).revokeToken},
		{"GET " + v1 + "/audit", admin, "", (*call).listAudit},
	}
	// Every runner serves every repository, so each owner's list is the same.
	for _, runners := range []string{actions + "/runners", "/api/v3/orgs/{owner}/actions/runners"} {
		routes = append(routes,
			Route{"GET " + runners, read, "", (*call).listRunnerShapes},
			Route{"GET " + runners + "/{runner}", read, "", (*call).getRunnerShape},
			Route{"DELETE " + runners + "/{runner}", admin, "runner.remove", (*call).removeRunner})
	}
	for _, scope := range []string{v1 + "/owners/{owner}", v1Repo, v1Repo + "/environments/{environment}"} {
		for _, kind := range []secrets.Kind{secrets.Secrets, secrets.Variables} {
			path := scope + "/" + string(kind)
			thing := strings.TrimSuffix(string(kind), "s")
			routes = append(routes,
				Route{"GET " + path, admin, "", withScope(kind, (*call).listValues)},
				Route{"PUT " + path + "/{name}", admin, thing + ".set", withScope(kind, (*call).setValue)},
				Route{"DELETE " + path + "/{name}", admin, thing + ".remove", withScope(kind, (*call).removeValue)})
		}
	}
	return routes
}

package api

import (
	"baton/internal/server/identity/access"
	"baton/internal/server/identity/secrets"
	"slices"
	"strings"
)

// The prefixes of Baton's own routes and of GitHub's, and those of each for one repository.
const (
	v1     = "/api/baton/v1"
	v3     = "/api/v3"
	v1Repo = v1 + "/repos/{owner}/{repo}"
	v3Repo = v3 + "/repos/{owner}/{repo}"
)

// Route is a route that needs a person's token.
type Route struct {
	Pattern string
	Role    access.Role
	// Action is the route's name in the audit log. It is empty if the route changes nothing.
	Action string
	handle handler
}

type handler func(*API, *call) error

// forReaders returns a route that changes nothing, and that every person's token may use.
func forReaders(pattern string, handle handler) Route {
	return Route{Pattern: pattern, Role: access.Read, handle: handle}
}

func forWriters(pattern, action string, handle handler) Route {
	return Route{Pattern: pattern, Role: access.Write, Action: action, handle: handle}
}

func forAdmins(pattern, action string, handle handler) Route {
	return Route{Pattern: pattern, Role: access.Admin, Action: action, handle: handle}
}

// Routes lists all of the routes that need a person's token.
func Routes() []Route { return slices.Concat(githubRoutes(), batonRoutes(), valueRoutes()) }

// githubRoutes are those of GitHub's REST API that Baton serves, with GitHub's JSON.
func githubRoutes() []Route {
	const (
		actions  = v3Repo + "/actions"
		workflow = actions + "/workflows/{workflow}"
		run      = actions + "/runs/{run}"
		attempt  = run + "/attempts/{attempt}"
	)
	routes := []Route{
		forReaders("GET "+v3Repo, (*API).getGitHubRepository),
		forWriters("POST "+v3Repo+"/dispatches", "repository.dispatch", (*API).dispatchRepository),
		forReaders("GET "+v3Repo+"/contents/{path...}", (*API).getWorkflowFile),
		forReaders("GET "+v3Repo+"/check-runs/{job}/annotations", (*API).listAnnotations),
		forReaders("GET "+v3+"/{$}", (*API).getMeta),
		forReaders("GET "+v3+"/meta", (*API).getMeta),
		forReaders("GET "+v3+"/user", (*API).getUser),
		forReaders("POST /api/graphql", (*API).answerGraphQL),

		forReaders("GET "+actions+"/workflows", (*API).listWorkflows),
		forReaders("GET "+workflow, (*API).getWorkflow),
		forWriters("PUT "+workflow+"/disable", "workflow.disable", (*API).disableWorkflow),
		forWriters("PUT "+workflow+"/enable", "workflow.enable", (*API).enableWorkflow),
		forWriters("POST "+workflow+"/dispatches", "workflow.dispatch", (*API).dispatchWorkflow),
		forReaders("GET "+workflow+"/runs", (*API).listGitHubRuns),

		forReaders("GET "+actions+"/runs", (*API).listGitHubRuns),
		forReaders("GET "+run, (*API).getGitHubRun),
		forReaders("GET "+attempt, (*API).getGitHubRun),
		forAdmins("DELETE "+run, "run.delete", (*API).deleteRun),
		forWriters("POST "+run+"/approve", "run.approve", (*API).approveRun),
		forWriters("POST "+run+"/cancel", "run.cancel", (*API).cancelRun),
		forWriters("POST "+run+"/force-cancel", "run.force-cancel", (*API).forceCancelRun),
		forWriters("POST "+run+"/rerun", "run.rerun", (*API).rerunAll),
		forWriters("POST "+run+"/rerun-failed-jobs", "run.rerun-failed", (*API).rerunFailed),
		forReaders("GET "+run+"/pending_deployments", (*API).listPendingDeployments),
		forWriters("POST "+run+"/pending_deployments", "run.review", (*API).reviewDeployments),
		forReaders("GET "+run+"/jobs", (*API).listGitHubJobs),
		forReaders("GET "+attempt+"/jobs", (*API).listGitHubJobs),
		forReaders("GET "+run+"/logs", (*API).redirectToRunLogs),
		forReaders("GET "+attempt+"/logs", (*API).redirectToRunLogs),
		forReaders("GET "+actions+"/jobs/{job}", (*API).getGitHubJob),
		forReaders("GET "+actions+"/jobs/{job}/logs", (*API).redirectToJobLog),
		forWriters("POST "+actions+"/jobs/{job}/rerun", "job.rerun", (*API).rerunJob),

		forReaders("GET "+actions+"/artifacts", (*API).listArtifacts),
		forReaders("GET "+run+"/artifacts", (*API).listArtifacts),
		forReaders("GET "+actions+"/artifacts/{artifact}", (*API).getArtifact),
		forReaders("GET "+actions+"/artifacts/{artifact}/zip", (*API).redirectToArtifact),
		forWriters("DELETE "+actions+"/artifacts/{artifact}", "artifact.delete", (*API).deleteArtifact),
		forReaders("GET "+actions+"/caches", (*API).listCaches),
		forReaders("GET "+actions+"/cache/usage", (*API).getCacheUsage),
		forWriters("DELETE "+actions+"/caches", "cache.delete", (*API).deleteCachesByKey),
		forWriters("DELETE "+actions+"/caches/{cache}", "cache.delete", (*API).deleteCache),
	}
	// Every runner serves every repository, so each repository and each owner has the same list.
	for _, runners := range []string{actions + "/runners", v3 + "/orgs/{owner}/actions/runners"} {
		routes = append(routes,
			forReaders("GET "+runners, (*API).listGitHubRunners),
			forReaders("GET "+runners+"/{runner}", (*API).getGitHubRunner),
			forAdmins("DELETE "+runners+"/{runner}", "runner.remove", (*API).removeRunner),
		)
	}
	return routes
}

// batonRoutes are for what GitHub's API lacks.
func batonRoutes() []Route {
	return []Route{
		forReaders("GET /metrics", (*API).scrape),
		forReaders("GET "+v1+"/whoami", (*API).whoami),
		forReaders("GET "+v1+"/runs", (*API).listRuns),
		forReaders("GET "+v1+"/runs/{run}", (*API).viewRun),
		forReaders("GET "+v1+"/runs/{run}/changes", (*API).listChanges),
		forReaders("GET "+v1+"/jobs/{job}", (*API).viewJob),
		forReaders("GET "+v1+"/jobs/{job}/log", (*API).readLog),
		forReaders("GET "+v1+"/queue", (*API).listQueue),
		forReaders("GET "+v1+"/runners", (*API).listRunners),
		forAdmins("POST "+v1+"/runners/{runner}/drain", "runner.drain", (*API).drainRunner),
		forAdmins("POST "+v1+"/runners/{runner}/resume", "runner.resume", (*API).resumeRunner),
		forAdmins("DELETE "+v1+"/runners/{runner}", "runner.remove", (*API).removeRunner),

		forReaders("GET "+v1+"/repos", (*API).listRepositories),
		forAdmins("POST "+v1+"/repos", "repository.add", (*API).addRepository),
		forReaders("GET "+v1Repo, (*API).getRepository),
		forAdmins("PATCH "+v1Repo, "repository.set", (*API).setRepository),
		forAdmins("DELETE "+v1Repo, "repository.remove", (*API).removeRepository),
		forWriters("POST "+v1Repo+"/sync", "repository.sync", (*API).syncRepository),
		forReaders("GET "+v1Repo+"/deliveries", (*API).listDeliveries),
		forReaders("GET "+v1Repo+"/deliveries/stuck", (*API).listStuckDeliveries),
		forAdmins("POST "+v1Repo+"/deliveries/{delivery}/retry", "delivery.retry", (*API).retryDelivery),
		forAdmins("POST "+v1Repo+"/deliveries/{delivery}/drop", "delivery.drop", (*API).dropDelivery),
		forReaders("GET "+v1Repo+"/flaky", (*API).listFlaky),
		forReaders("GET "+v1Repo+"/environments", (*API).listEnvironments),
		forAdmins("PUT "+v1Repo+"/environments/{environment}", "environment.set", (*API).setEnvironment),
		forAdmins("DELETE "+v1Repo+"/environments/{environment}", "environment.remove", (*API).removeEnvironment),

		forAdmins("GET "+v1+"/forges", "", (*API).listForges),
		forAdmins("PUT "+v1+"/forges/{forge}", "forge.set", (*API).setForge),
		forAdmins("DELETE "+v1+"/forges/{forge}", "forge.remove", (*API).removeForge),
		forAdmins("POST "+v1+"/forges/{forge}/app", "forge.create-app", (*API).beginApp),

		forAdmins("GET "+v1+"/signing-keys", "", (*API).listSigningKeys),
		forAdmins("POST "+v1+"/signing-keys/replace", "signing-keys.replace", (*API).replaceSigningKeys),
		forAdmins("GET "+v1+"/tokens", "", (*API).listTokens),
		forAdmins("POST "+v1+"/tokens", "token.create", (*API).createToken),
		forAdmins("DELETE "+v1+"/tokens/{token}", "token.revoke", (*API).revokeToken),
		forAdmins("GET "+v1+"/audit", "", (*API).listAudit),
	}
}

// valueRoutes are for the secrets and the variables of owners, repositories and environments.
func valueRoutes() []Route {
	var routes []Route
	for _, scope := range []string{v1 + "/owners/{owner}", v1Repo, v1Repo + "/environments/{environment}"} {
		for _, kind := range []secrets.Kind{secrets.Secrets, secrets.Variables} {
			path := scope + "/" + string(kind)
			thing := strings.TrimSuffix(string(kind), "s")
			routes = append(routes,
				forAdmins("GET "+path, "", withScope(kind, (*API).listValues)),
				forAdmins("PUT "+path+"/{name}", thing+".set", withScope(kind, (*API).setValue)),
				forAdmins("DELETE "+path+"/{name}", thing+".remove", withScope(kind, (*API).removeValue)),
			)
		}
	}
	return routes
}

"""Single sign-on with OpenID Connect. It is here because it turns groups into teams."""

// Starts Swagger UI. Its requests go to the address of this page, so it works behind a prefix.

const spec = await (await fetch("openapi.json")).json();
spec.servers = [{ url: new URL(".", location.href).href.slice(0, -1) }];
SwaggerUIBundle({ spec, dom_id: "#api", deepLinking: true, validatorUrl: null });
